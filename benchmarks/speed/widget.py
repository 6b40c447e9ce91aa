"""How long the widgets keep a person waiting, in real JupyterLab on ResNet-50."""

import tempfile
from pathlib import Path
from statistics import median

from benchmarks.report import publish, table
from tests.browser import lab

SETUP = """
import icswidget as ics
from benchmarks.speed.photographs import crops
from benchmarks.zebra_data import pretrained
model, processor = pretrained()
cat = ics.datasets.cat()
"""
# From the action until the frame after the one in which the page shows its effect.
STOPWATCH = """async (root, [action, done]) => {
    const frame = () => new Promise(requestAnimationFrame);
    const began = performance.now();
    new Function("root", action)(root);
    while (!new Function("root", `return ${done}`)(root)) await frame();
    await frame();
    return (performance.now() - began) / 1000;
}"""
CHANGE = "const s = root.querySelector('select'); s.value = {}; s.dispatchEvent(new Event('change'))"


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        lab.chromium() as browser,
        lab.notebook(browser, Path(folder)) as notebook,
    ):
        notebook.python(SETUP)
        widget = notebook.run(
            "w = ics.explore(model, crops(100, 'examples'), cat.concepts, negatives=cat.negatives, "
            "preprocess=processor); w"
        ).last
        widget.locator(".ics-row").first.wait_for()

        def watch(action, done):
            return widget.evaluate(STOPWATCH, [action, done])

        strip = "root.querySelectorAll('[data-example]')"
        select = [
            watch(
                f"{strip}[{i}].click()",
                f"root.querySelector('.ics-about').textContent.includes({strip}[{i}].title)",
            )
            for i in range(1, 10)
        ]
        rows = "root.querySelectorAll('[data-row]')"
        choose = [
            watch(
                f"{rows}[{i}].click()",
                f"root.querySelector('.ics-chosen b').title === {rows}[{i}].querySelector('.ics-name').textContent",
            )
            for i in (1, 2, 3, 4, 0, 2, 4)
        ]
        scores = "root.querySelectorAll('.ics-switch button')"
        rescore = [watch(f"{scores}[{i}].click()", f"{scores}[{i}].ariaPressed === 'true'") for i in (2, 0, 1) * 3]
        names = {k: notebook.value(f"model.config.id2label[{k}]") for k in (283, 284, 287, 292, 340)}
        change = [
            watch(CHANGE.format(k), f"root.querySelector('.ics-headline [title]').title === {name!r}")
            for k, name in names.items()
        ]
        made = []
        for i in range(3):
            widget.get_by_role("button", name="Add a concept").click()
            widget.get_by_role("button", name="New concept").click()
            widget.get_by_role("button", name="Tick this page").click()
            widget.get_by_role("button", name="Next page").click()
            for tick in widget.locator(".ics-strip input").all()[:8]:
                tick.check()
            widget.get_by_label("Name of the new concept").fill(f"hunch {i}")
            made.append(
                watch(
                    "root.querySelector('.ics-primary').click()",
                    f"root.querySelector('.ics-rows').textContent.includes('hunch {i}')",
                )
            )
    measured = [
        ("select one of 100 examples", select),
        ("choose one of 5 concepts", choose),
        ("change the score", rescore),
        ("change the class, 100 examples and 5 concepts", change),
        ("make a concept of 20 loaded examples", made),
    ]
    lines = [
        {
            "action": name,
            "times": len(s),
            "median": f"**{median(s):.2f} s**",
            "slowest": f"{max(s):.2f} s",
        }
        for name, s in measured
    ]
    publish("performance.md", "widget", table(lines))
