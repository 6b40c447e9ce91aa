"""Discovery on ResNet-50: the wait in real JupyterLab beside plain forward passes, and memory as the examples grow."""

import tempfile
from pathlib import Path
from statistics import median

import torch
from PIL import Image

import icswidget as ics
from benchmarks import zebra_data
from benchmarks.report import data_folder, hardware, publish, table
from benchmarks.speed import photographs
from benchmarks.speed.timing import alone, timed
from tests.browser import lab

SETUP = """
import icswidget as ics
from benchmarks.speed.discovery import fifty, plain, timed
from benchmarks.zebra_data import pretrained
model, processor = pretrained()
files = fifty()
plain(model, processor, files[:8])
"""
# The seconds until the page shows each of three things.
STOPWATCH = """() => {
    const began = performance.now();
    const count = (selector) => document.querySelectorAll(selector).length;
    const checked = () => count("[data-row] .ics-score") >= 6;
    const signs = [() => count(".ics-best .ics-outline"), checked, () => count(".ics-chosen")];
    window.seen = [];
    const look = () => {
        while (signs[seen.length]?.()) seen.push((performance.now() - began) / 1000);
        if (seen.length < signs.length) setTimeout(look, 50);
    };
    look();
}"""


def fifty():
    folder = data_folder("husky_wolf")
    return sorted(folder.glob("*/wolf/*.jpg")) if folder else photographs.crops(50, "examples")


@torch.no_grad()
def plain(model, processor, files):
    for start in range(0, len(files), 8):
        model(**processor([Image.open(file).convert("RGB") for file in files[start : start + 8]], return_tensors="pt"))


def in_a_new_kernel(browser):
    """The seconds of the plain passes, and of each wait."""
    with tempfile.TemporaryDirectory() as folder, lab.notebook(browser, Path(folder)) as notebook:
        before = notebook.python(SETUP, "timed(lambda: plain(model, processor, files))[0]")
        notebook.page.evaluate(STOPWATCH)
        notebook.run("ics.explore(model, files, preprocess=processor)")
        notebook.page.wait_for_function("seen.length === 3")
        after = notebook.value("timed(lambda: plain(model, processor, files))[0]")
        return (before + after) / 2, notebook.page.evaluate("seen")


def job(count):
    (model, processor), files = (
        zebra_data.pretrained(),
        fifty() if count == 50 else photographs.crops(count, "examples"),
    )
    plain(model, processor, files[:8])
    before = timed(lambda: plain(model, processor, files[:50]))[0]
    return before, timed(lambda: ics.discover(model, files, preprocess=processor, progress=False))[0]


def main():
    with lab.chromium() as browser:
        runs = [in_a_new_kernel(browser) for _ in range(3)]
    waits = ("concepts on screen", "all their checks on screen", "the four ready-made edits too")
    rows = [
        {
            "work": f"`explore`, 50 pictures: {name}",
            "seconds": f"{median(seen[i] for _, seen in runs):.1f}",
            "times the plain passes": f"**{median(seen[i] / passes for passes, seen in runs):.2f}**",
            "peak GB": "",
        }
        for i, name in enumerate(waits)
    ]
    runs = [alone(__name__, 50) for _ in range(3)]
    rows.append({
        "work": "`discover`, 50 pictures", "seconds": f"{median(ours for (_, ours), _ in runs):.1f}",
        "times the plain passes": f"**{median(ours / passes for (passes, ours), _ in runs):.2f}**",
        "peak GB": f"{max(peak for _, peak in runs):.2f}",
    })  # fmt: skip
    for count in (500, 5000):
        peak = f"{alone(__name__, count)[1]:.2f}"
        rows.append(dict.fromkeys(rows[0], "") | {"work": f"`discover`, {count:,} pictures", "peak GB": peak})
    publish("performance.md", "discovery-cost", f"{table(rows)}\n\nMeasured on {hardware()}.")
