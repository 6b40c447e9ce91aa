"""The default fill of a covered region, against what is worked out pixel by pixel."""

import numpy as np
import pytest
import torch
from PIL import Image

import icswidget as ics
from icswidget import edits
from icswidget.storage import format_9
from tests import kit
from tests.discovery import marks
from tests.effects.test_edits import apply
from tests.test_released import DATA


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("share", [0.1, 0.4, 0.7, 0.9])
def test_any_mask_is_filled_as_by_hand(channels, share):
    rng = np.random.default_rng(0)
    x = kit.noise(6, 0, shape=(channels, 9, 13))
    masks = rng.random((6, 9, 13)) < share
    masks[::2, 2], masks[::3, :, -1] = True, True
    for one, mask, after in zip(x, masks, apply(edits.Cover(masks), x), strict=True):
        torch.testing.assert_close(after, marks.covered(one, mask))


def test_raw_pictures_and_channels_last_get_the_same_fill():
    picture = kit.pictures(1, 0, 0, (16, 12))[0]
    mask = np.zeros((12, 16), bool)
    mask[3:8, :6] = True
    x = torch.tensor(np.array(picture), dtype=torch.float32)
    expected = marks.covered(x.permute(2, 0, 1), mask).permute(1, 2, 0)
    torch.testing.assert_close(apply(edits.Cover(mask), x[None])[0], expected)
    np.testing.assert_array_equal(apply(edits.Cover(mask), [picture])[0], expected.round())


def test_a_texture_goes_on_and_a_thing_on_one_side_is_not_repeated():
    plain = np.zeros((24, 24, 3), np.uint8)
    plain[np.isin(np.arange(24) % 4, (1, 2))] = 200
    plain[8:16, :8] = 255, 0, 0
    stamped = plain.copy()
    stamped[8:16, 8:16] = 0, 0, 255
    np.testing.assert_array_equal(apply(edits.Cover((8, 8, 16, 16)), [Image.fromarray(stamped)])[0], plain)


def test_an_unknown_fill_is_refused():
    with pytest.raises(ValueError, match='"mirror" or "mean"'):
        edits.Border(fill="blur")
    with pytest.raises(TypeError, match='"mirror", "mean", or numbers'):
        edits.Cover((0, 0, 2, 2), "blur")


def test_an_explainer_of_format_9_goes_on_covering_with_the_mean():
    def migrated(text):
        old = {"concepts": {"it": {"edit": text}}, "dictionaries": [], "witness": None}
        return format_9.STEPS["explainer"](old)["concepts"]["it"]["edit"]

    assert migrated('["Border", 0.2]') == '["Border", 0.2, "mean"]'
    assert migrated('["CoverDrawn", [0, 0, 1, 0.5]]') == '["CoverDrawn", [0, 0, 1, 0.5], "mean"]'
    assert migrated('["Cover", [0, 0, 4, 4], null]') == '["Cover", [0, 0, 4, 4], "mean"]'
    assert all(migrated(text) == text for text in ('["Cover", [0, 0, 4, 4], 0]', '["Blur", null]', None))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_found_concepts_of_format_9_keep_the_mean_when_they_are_saved_again(tmp_path):
    ics.load(DATA / "format-9/found_pictures-discovery.ics").save(tmp_path / "again.ics")
    net = marks.model()
    pictures = marks.pictures(12, seed=1)[0]
    pictures = [Image.fromarray(np.concatenate([np.array(one)[:, :8]] * 2, 1)) for one in pictures]
    found = ics.explore(net, pictures, ics.load(tmp_path / "again.ics"), **marks.OPTIONS).found
    x = [ics.datasets.to_tensor(picture) for picture in pictures]

    def effects(fill):
        falls = [
            [marks.probability(net, one) - marks.probability(net, fill(one, found.region(i, name))) for name in found]
            for i, one in enumerate(x)
        ]
        return np.mean(falls, 0)

    assert found.examples.held_out.all()
    np.testing.assert_allclose(found.summary.effect, effects(marks.flat), atol=1e-5)
    assert np.abs(effects(marks.flat) - effects(marks.covered)).max() > 1e-4  # the two fills can be told apart
