"""`make screenshots`: the widgets in real JupyterLab, on scikit-image's CC0 cat and on generated pictures.

docs/images gets those that the docs show; build/screenshots gets dark, narrow and crowded ones to look over.
"""

import re
import tempfile
from pathlib import Path

from PIL import Image

from tests.browser import lab

SETUP = """
import icswidget as ics
from benchmarks.zebra_data import pretrained
from tests.browser import cells
model, processor = pretrained()
cat = ics.datasets.cat()
"""
CONCEPTS = (
    "ics.explore(model, cat.examples, cat.concepts, negatives=cat.negatives, preprocess=processor, baseline='white')"
)
SHORTCUT = """
from icswidget.datasets import planted, planted_model, to_tensor
tied = {"stamp": 0.9, "tint": 0.6}
net = planted_model(planted(3000, tied=tied))
known, new = planted(400, seed=1, tied=tied), planted(90, seed=2, tied=tied)
attributes = ics.Annotations(known.images, known.attributes, labels=known.labels)
concepts = {"the stamp": ics.edits.Cover((2, 2, 6, 6)), "the tint": attributes["tint"], "the dot": attributes["dot"]}
ics.explore(net, new.images[new.labels == 0][4:], concepts, preprocess=to_tensor, class_names=new.class_names)
"""
AUDIT = """
val = planted(300, seed=1, tied=tied)
ics.audit(net, val.images, labels=val.labels, preprocess=to_tensor, class_names=val.class_names, progress=False)
"""
QUIZ = """
mixed = ics.explore(net, new.images[:40], concepts, target=0, preprocess=to_tensor, class_names=new.class_names)
ics.quiz(mixed.result, "local")
"""
OTHER_INPUTS = {
    "text": "cells.text_widgets()",
    "table": "cells.table_widgets()",
    "signal": "cells.signal_widgets(cells.trained_on_beats(*cells.made_up_beats(0)), cells.made_up_beats(1)[0])",
    "volume": "cells.volume_widgets(cells.nets.convolving(3, 1))",
    "several": "cells.several_widgets(cells.kit.seeded(cells.nets.Clinic))",
}
CROWDED = (
    "cells.concept_widget(40, names=[f'concept {i} ' + 'with a long name ' * (i % 3) for i in range(30)], "
    "bootstraps=70)"
)


def main():
    docs, review = lab.ROOT / "docs/images", lab.ROOT / "build/screenshots"
    review.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        lab.chromium() as browser,
        lab.notebook(browser, Path(folder), device_scale_factor=1.5) as notebook,
    ):
        page = notebook.page

        def shoot(widget, path):
            page.mouse.move(0, 0)
            page.wait_for_timeout(700)
            widget.screenshot(path=path)

        def variants(widget, name):
            notebook.theme(dark=True)
            shoot(widget, review / f"{name}-dark.png")
            notebook.theme(dark=False)
            widget.evaluate("(root) => { root.style.width = '480px' }")
            shoot(widget, review / f"{name}-narrow.png")
            widget.evaluate("(root) => { root.style.width = '' }")

        notebook.python(SETUP)
        page.set_viewport_size({"width": 1180, "height": 3300})
        widget = notebook.run("ics.explore(model, cat.views, preprocess=processor)").last
        widget.get_by_role("button", name="Find again").wait_for()
        shoot(widget, review / "discovery.png")
        with Image.open(review / "discovery.png") as whole:  # the docs show its top, down to the fifth concept
            end = widget.locator(".ics-found").nth(4).bounding_box()["y"] - widget.bounding_box()["y"]
            whole.crop((0, 0, whole.width, round(1.5 * end))).save(docs / "discovery.png")
        variants(widget, "discovery")
        widget = notebook.run(CONCEPTS)
        widget.get_by_role("button", name=re.compile("^eyes")).click()
        widget.locator("canvas").wait_for()
        shoot(widget, docs / "concepts.png")
        widget.get_by_role("button", name="Concept detail").click()
        shoot(widget.locator(".ics-detail"), docs / "detail.png")
        variants(widget, "concepts")
        widget = notebook.run(SHORTCUT)
        widget.locator(".ics-after img").wait_for()
        shoot(widget, docs / "effects.png")
        widget.get_by_role("button", name="New edit").click()
        variants(widget, "effects")
        widget = notebook.run(AUDIT).last
        widget.get_by_text("Export", exact=True).wait_for()
        shoot(widget, docs / "audit.png")
        for section in ("Findings", "Overview", "Mistakes"):
            widget.get_by_role("button", name=section, exact=True).click()
            variants(widget, f"audit-{section.lower()}")

        def begin(quiz):
            quiz.get_by_role("button", name="Start").click()
            quiz.get_by_label("Yes").first.check()

        widget = notebook.run(QUIZ).last
        variants(widget, "quiz-start")
        begin(widget)
        counting = widget.get_by_text("counts for it").filter(visible=True)
        while counting.count() < 3:  # two count on average; the docs show an example for which one does too
            widget.get_by_label("Yes").last.check()
            widget.get_by_role("button", name="Next").click()
            widget.get_by_label("Yes").first.check()
        shoot(widget, docs / "quiz.png")
        variants(widget, "quiz")
        for name, pair in OTHER_INPUTS.items():
            notebook.python(f"explored, compared = {pair}")
            widget = notebook.run("compared")
            variants(widget, f"{name}-revel")
            widget = notebook.run("explored")
            widget.get_by_role("button", name="Concept detail").click()
            variants(widget, f"{name}-concepts")
            widget = notebook.run("ics.quiz(explored.result)")
            begin(widget)
            widget.get_by_text("How to read this").click()
            variants(widget, f"{name}-quiz")
        for name, field, text in (("text", "^Word", "good"), ("table", "^Value", "0")):
            widget = notebook.run(f"cells.{name}_widgets()[0]")
            widget.get_by_role("button", name="New edit").click()
            widget.get_by_role("form").get_by_label(re.compile(field)).fill(text)
            widget.get_by_role("button", name="Measure", exact=True).click()
            widget.locator(".ics-after").wait_for()
            shoot(widget, review / f"{name}-edit.png")
            widget.get_by_role("button", name="Concept detail").click()
            variants(widget, f"{name}-edit")
        for name, cell, panel in (("two", "cells.concept_widget()", "New concept"), ("thirty", CROWDED, "Layers")):
            widget = notebook.run(cell)
            widget.get_by_role("button", name=panel).click()
            shoot(widget, review / f"{name}.png")
            variants(widget, name)
        widget = notebook.run("ics.compare(model, cat.picture, preprocess=processor)")
        for feature in (3, 4):
            widget.get_by_label(f"Feature {feature}", exact=True).click()
        widget.locator(".ics-whatif table").wait_for()
        shoot(widget, docs / "revel.png")
        variants(widget, "revel")


if __name__ == "__main__":
    main()
