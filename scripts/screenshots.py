"""`make screenshots`: the widgets in real JupyterLab, on the quick start's story and on generated inputs.

docs/images gets those that the docs show; build/screenshots gets dark, narrow and crowded ones to look over.
`python -m scripts.screenshots story` or `others` makes only one half.
"""

import sys
import tempfile
from pathlib import Path

import nbformat
from PIL import Image

from scripts.notebooks import FOLDER
from tests.browser import lab

DOCS = lab.ROOT / "docs/images"
REVIEW = lab.ROOT / "build/screenshots"
SCALE = 1.5
GAP = 12  # pixels between the parts of the README's picture
QUIZ = """
from icswidget.datasets import planted, planted_model, to_tensor
tied = {"stamp": 0.9, "tint": 0.6}
net = planted_model(planted(3000, tied=tied))
known, new = planted(400, seed=1, tied=tied), planted(40, seed=2, tied=tied)
attributes = ics.Annotations(known.images, known.attributes, labels=known.labels)
concepts = {"the stamp": ics.edits.Cover((2, 2, 6, 6)), "the tint": attributes["tint"], "the dot": attributes["dot"]}
mixed = ics.explore(net, new.images, concepts, target=0, preprocess=to_tensor, class_names=new.class_names)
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
    "bootstraps=70, in_order=False)"
)


def button(widget, name):
    return widget.get_by_role("button", name=name, exact=True).first


def shoot(widget, path, down_to=None):
    widget.page.mouse.move(0, 0)
    widget.page.wait_for_timeout(700)
    widget.screenshot(path=path)
    if down_to:
        last = widget.locator(down_to).first.bounding_box()
        height = last["y"] + last["height"] - widget.bounding_box()["y"] + 6
        with Image.open(path) as whole:
            whole.crop((0, 0, whole.width, round(SCALE * height))).save(path)


def variants(notebook, widget, name):
    shoot(widget, REVIEW / f"{name}.png")
    notebook.theme(dark=True)
    shoot(widget, REVIEW / f"{name}-dark.png")
    notebook.theme(dark=False)
    widget.evaluate("(root) => { root.style.width = '480px' }")
    shoot(widget, REVIEW / f"{name}-narrow.png")
    widget.evaluate("(root) => { root.style.width = '' }")


def compose_for_readme():
    """The audit over the concepts, beside the advice and the radar."""
    audit, concepts, radar = (Image.open(REVIEW / f"readme-{name}.png") for name in ("audit", "concepts", "radar"))
    height = audit.height + GAP + concepts.height
    radar.thumbnail((radar.width, height), Image.Resampling.LANCZOS)
    whole = Image.new("RGB", (audit.width + GAP + radar.width, height), "white")
    whole.paste(audit, (0, 0))
    whole.paste(concepts, (0, audit.height + GAP))
    whole.paste(radar, (audit.width + GAP, 0))
    whole.save(DOCS / "story.jpg", quality=90, subsampling=0)


def story(notebook):
    cells = [cell.source for cell in nbformat.read(FOLDER / "quick_start.ipynb", 4).cells if cell.cell_type == "code"]
    for source in cells:
        notebook.python(source)
        if "ics.compare(" in source:
            break
    widget = notebook.run("audit")
    shoot(widget, DOCS / "audit.png", down_to=".ics-findings li")
    shoot(widget, REVIEW / "readme-audit.png", down_to=".ics-findings li .ics-swaps")
    for section in ("Findings", "Overview", "Mistakes"):
        button(widget, section).click()
        variants(notebook, widget, f"audit-{section.lower()}")
    widget.locator(".ics-confused .ics-why-link").first.click()
    widget.get_by_text("Why this advice").wait_for(timeout=lab.PATIENCE)
    widget.get_by_text("not scored yet").wait_for(state="detached", timeout=lab.PATIENCE)
    variants(notebook, widget, "why")
    widget = notebook.run("explored")
    shoot(widget, DOCS / "concepts.png", down_to=".ics-gallery")
    shoot(widget, REVIEW / "readme-concepts.png", down_to=".ics-main")
    button(widget, "ICS").click()
    button(widget, "Concept detail").click()
    variants(notebook, widget, "concepts")
    widget = notebook.run("compared")
    shoot(widget, DOCS / "revel.png")
    variants(notebook, widget, "revel")
    widget.evaluate("(root) => { root.style.width = '400px' }")
    shoot(widget.locator(".ics-explained"), REVIEW / "readme-radar.png")
    compose_for_readme()


def begin(quiz):
    button(quiz, "Start").click()
    quiz.get_by_label("Yes").first.check()


def others(notebook):
    widget = notebook.run(QUIZ).last
    begin(widget)
    counting = widget.get_by_text("counts for it").filter(visible=True)
    while counting.count() < 3:  # two count on average; the docs show an example for which one does too
        widget.get_by_label("Yes").last.check()
        button(widget, "Next").click()
        widget.get_by_label("Yes").first.check()
    shoot(widget, DOCS / "quiz.png")
    variants(notebook, widget, "quiz")
    for name, pair in OTHER_INPUTS.items():
        notebook.python(f"explored, compared = {pair}")
        variants(notebook, notebook.run("compared"), f"{name}-revel")
        widget = notebook.run("explored")
        widget.locator("[data-example]").first.click()
        widget.get_by_role("button", name="Why this").click()
        widget.locator(".ics-radar").wait_for(timeout=lab.PATIENCE)
        variants(notebook, widget, f"{name}-concepts")
    widget = notebook.run(CROWDED)
    button(widget, "Add a concept").click()
    variants(notebook, widget, "thirty")


def main(parts):
    REVIEW.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        lab.chromium() as browser,
        lab.notebook(browser, Path(folder), device_scale_factor=SCALE) as notebook,
    ):
        notebook.page.set_viewport_size({"width": 1080, "height": 2600})
        notebook.python("import icswidget as ics\nfrom tests.browser import cells")
        for part in (story, others):
            if not parts or part.__name__ in parts:
                part(notebook)


if __name__ == "__main__":
    main(sys.argv[1:])
