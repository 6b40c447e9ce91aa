"""Pictures are split along their edges by default, and several are compared on one grid."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torch import nn

import icswidget as ics
from icswidget import revel
from tests import kit
from tests.widgets.front import ask, state_of

OPTIONS = {"preprocess": ics.datasets.to_tensor, "output": "logits", "repeats": 1, "progress": False}


def disc(left, top):
    picture = Image.new("RGB", (64, 64), (0, 60, 120))
    ImageDraw.Draw(picture).ellipse((left, top, left + 17, top + 17), fill=(255, 0, 0))
    return picture


class Redness(nn.Module):
    """Its log-odds are the sum of the red channel, over 100."""

    def __init__(self):
        super().__init__()
        self.costly = kit.Costly(2e9, 2000)

    def forward(self, x):
        red = self.costly(x)[:, 0].sum((1, 2)) / 100
        return torch.stack([0 * red, red], 1)


def redness(picture):
    return np.array(picture)[..., 0] / 255 / 100


def test_one_segment_holds_an_object_that_a_grid_would_cut():
    picture = disc(10, 10)
    result = revel.evaluate(Redness(), [picture], fill=0, **OPTIONS)
    values = result.attributions("SHAP", 1).iloc[0]
    assert result.settings["features"] == "Superpixels(16)" and len(values) >= 12
    assert values.max() > 0.85 * redness(picture).sum() > 1.5 * redness(picture)[16:32, 16:32].sum()


@pytest.mark.parametrize("kind", ["noise", "flat", "narrow"])
def test_any_picture_gets_twelve_parts_or_more(kind):
    noise = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
    picture = {"noise": noise, "flat": 0 * noise + 9, "narrow": noise[:24]}[kind]
    result = revel.evaluate(Redness(), [Image.fromarray(picture)], [revel.Shap()], **OPTIONS)
    assert 12 <= result.attributions("SHAP").shape[1] <= 32


def test_importance_over_several_pictures_is_on_a_common_grid(tmp_path):
    pictures = [disc(left, top) for left, top in ((45, 1), (46, 0), (44, 2))]
    widget = ics.compare(Redness(), pictures, fill=0, **OPTIONS)
    widget.result.save(tmp_path / "result.ics")
    by_cell = np.mean([redness(picture).reshape(4, 16, 4, 16).sum((1, 3)) for picture in pictures], 0)
    names = [f"row {row}, column {column}" for row in range(1, 5) for column in range(1, 5)]
    for result in (widget.result, ics.load(tmp_path / "result.ics")):
        np.testing.assert_allclose(result.importance("SHAP", 1)[names], by_cell.ravel(), atol=0.1 * by_cell.max())
        totals = [redness(picture).sum() for picture in pictures]
        np.testing.assert_allclose(result.to_shap("SHAP", 1).values.sum(1), totals, rtol=1e-5)
    assert ask(widget, "overall", of=1)["value"]["rows"][1][0]["name"] == "row 1, column 4"
    assert state_of(widget)["finer"] == "Superpixels(36)"
