"""An audit's cost: ten classes of Imagenette on ResNet-50, and a hundred classes on a small CNN in the browser."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import nn

import icswidget as ics
from benchmarks import zebra_data
from benchmarks.report import data_folder, hardware, publish, table
from benchmarks.speed.discovery import plain
from benchmarks.speed.timing import alone, counted_passes, timed
from icswidget.datasets.training import train
from tests.browser import lab


def job():
    """The seconds of the plain passes, before and after, and of the audit."""
    (model, processor), folder = zebra_data.pretrained(), data_folder("imagenette")
    files = sorted(folder.glob("*/*.JPEG"))
    plain(model, processor, files[:8])
    before = timed(lambda: plain(model, processor, files))[0]
    with counted_passes() as passes:
        seconds, widget = timed(lambda: ics.audit(model, folder, preprocess=processor, progress=False))
    after = timed(lambda: plain(model, processor, files))[0]
    return len(files), (before + after) / 2, seconds, passes.total(), len(widget.result.findings)


def hundred_classes(n=10_000):
    """A small CNN and its examples. Each class is a faint pattern of its own, somewhere in noise."""
    rng = np.random.default_rng(0)
    patterns, labels = rng.normal(0, 40, (100, 8, 8, 3)), np.arange(2 * n) % 100
    images = rng.normal(128, 25, (2 * n, 32, 32, 3))
    for image, label, (top, left) in zip(images, labels, rng.integers(0, 25, (2 * n, 2)), strict=True):
        image[top : top + 8, left : left + 8] += patterns[label]
    images = images.clip(0, 255).astype(np.uint8)

    def build():
        blocks = [(nn.Conv2d(a, b, 3, stride, 1), nn.BatchNorm2d(b), nn.ReLU()) for a, b, stride in sizes]
        return nn.Sequential(*sum(blocks, ()), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(64, 100))

    sizes, inputs = [(3, 16, 1), (16, 32, 2), (32, 64, 2)], torch.from_numpy(images[n:]).permute(0, 3, 1, 2) / 255
    return train(build, inputs, torch.from_numpy(labels[n:]), 4, 1e-2, 0), images[:n], labels[:n]


def in_the_browser():
    def opening(page):
        page.locator(".ics-overview td button").last.click()
        page.locator(".ics-best canvas").first.wait_for()

    with tempfile.TemporaryDirectory() as folder, lab.chromium() as browser:
        model, images, labels = hundred_classes()
        options = {"labels": labels, "preprocess": ics.datasets.to_tensor, "progress": False}
        seconds, widget = timed(lambda: ics.audit(model, images, **options))
        yield "the audit", seconds
        widget.result.save(saved := Path(folder, "audit.ics"))
        seconds, _ = timed(lambda: widget.save_html(Path(folder, "audit.html")))
        yield f"writing the report, of {Path(folder, 'audit.html').stat().st_size / 1e6:.0f} MB", seconds
        page = browser.new_page()
        began = timed(
            lambda: (page.goto(Path(folder, "audit.html").as_uri()), page.locator(".ics-overview").wait_for())
        )
        yield "opening the report", began[0]
        yield "opening a class in the report", timed(lambda: opening(page))[0]
        with lab.notebook(browser, Path(folder)) as notebook:
            notebook.python(f"import icswidget as ics; widget = ics.AuditWidget(ics.load({str(saved)!r}))")
            seconds, shown = timed(lambda: notebook.run("widget"))
            yield "showing the widget in JupyterLab", seconds
            tab, grid = shown.get_by_role("button", name="Overview"), shown.locator(".ics-overview")
            yield "showing its overview", timed(lambda: (tab.click(), grid.wait_for()))[0]
            yield "opening a class in it", timed(lambda: opening(shown))[0]


def main():
    if data_folder("imagenette"):
        (count, passes, seconds, run, findings), peak = alone(__name__)
        row = {
            "pictures": count, "plain passes": f"{passes:.0f} s", "audit": f"{seconds:.0f} s",
            "times the plain passes": f"**{seconds / passes:.2f}**", "passes for each picture": f"{run / count:.1f}",
            "peak GB": f"{peak:.2f}",
            "findings": findings,
        }  # fmt: skip
        publish("performance.md", "audit", f"{table([row])}\n\nMeasured on {hardware()}.")


def at_scale():
    rows = [{"100 classes, 10,000 examples": name, "seconds": f"{seconds:.1f}"} for name, seconds in in_the_browser()]
    publish("performance.md", "audit-scale", table(rows))
