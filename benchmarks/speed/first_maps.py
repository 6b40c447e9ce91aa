"""How soon `compare` shows its first maps in real JupyterLab, beside one explanation by the lime package."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.report import hardware, publish, table
from benchmarks.speed.timing import timed
from tests.browser import lab

SETUP = """
import icswidget as ics
from benchmarks.speed.first_maps import by_lime, timed
from benchmarks.zebra_data import pretrained
model, processor = pretrained({!r})
picture = ics.datasets.cat().picture
"""
STOPWATCH = """() => {
    const began = performance.now();
    const look = () => document.querySelector(".ics-radar") && document.querySelector("[data-heat]")
        ? (window.firstMaps = (performance.now() - began) / 1000) : setTimeout(look, 50);
    look();
}"""


def by_lime(model, processor, picture):
    """As in lime's own tutorial for PyTorch, with every default: 1,000 masks of quickshift's segments."""
    from lime.lime_image import LimeImageExplainer

    @torch.inference_mode()
    def predict(pictures):
        return model(**processor(list(map(Image.fromarray, pictures)), return_tensors="pt")).logits.softmax(1).numpy()

    LimeImageExplainer(random_state=0).explain_instance(np.array(picture.resize((224, 224))), predict)


def in_a_new_kernel(browser, name, hub):
    with tempfile.TemporaryDirectory() as folder, lab.notebook(browser, Path(folder)) as notebook:
        notebook.page.set_default_timeout(600_000)
        notebook.python(SETUP.format(hub))
        notebook.page.evaluate(STOPWATCH)
        cell = "w = ics.compare(model, picture, preprocess=processor); w"
        whole, _ = timed(lambda: notebook.run(cell).locator("form").wait_for())
        first = notebook.page.evaluate("window.firstMaps")
        robustness = notebook.value("w.result.summary.robustness.tolist()")
        lime = notebook.value("timed(lambda: by_lime(model, processor, picture))[0]")
    return {
        "model": name,
        "lime's default explanation": f"{lime:.0f} s",
        "first maps and radar": f"{first:.1f} s",
        "as a share of lime's time": f"**{first / lime:.2f}**",
        "all five repeats": f"{whole:.0f} s",
        "robustness of LIME, SHAP": ", ".join(f"{score:.2f}" for score in robustness),
    }


def main():
    models = {"ResNet-18": "microsoft/resnet-18", "ResNet-50": "microsoft/resnet-50"}
    with lab.chromium() as browser:
        rows = [in_a_new_kernel(browser, *model) for model in models.items()]
    publish("performance.md", "first-maps", f"{table(rows)}\n\nMeasured on {hardware()}.")
