"""The ready-made edits, each against the same change written out by hand."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageFilter

from icswidget import edits
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.sources.reader import Texts
from icswidget.interventions.edits.base import EditIntervention
from icswidget.interventions.edits.pictures import CoverDrawn
from icswidget.interventions.edits.saving import dump_edit, restore_edit
from icswidget.models.reading import as_dataset
from tests import kit

PICTURES, X = kit.pictures(2, 0, 0, (16, 12)), kit.noise(2, 0, 0)


def apply(edit, examples, preprocess=None, count=None):
    """Through the form that a file keeps, where the edit has one."""
    if saved := dump_edit(edit):
        edit = restore_edit(saved)
    edited = EditIntervention("it", edit).apply(as_dataset(examples, "examples"), Preprocessor(preprocess)).dataset
    return [edited.load(index) for index in range(count or len(edited))]


def test_grey_and_blur():
    assert apply(edits.Greyscale(), PICTURES)[0] == PICTURES[0].convert("L").convert("RGB")
    assert apply(edits.Blur(2), PICTURES)[1] == PICTURES[1].filter(ImageFilter.GaussianBlur(2))
    grey = 0.299 * X[0, 0] + 0.587 * X[0, 1] + 0.114 * X[0, 2]
    torch.testing.assert_close(apply(edits.Greyscale(), X)[0], grey.expand(3, 8, 8))
    torch.testing.assert_close(apply(edits.Greyscale(), X.permute(0, 2, 3, 1))[0], grey[..., None].expand(8, 8, 3))
    point, bell = torch.zeros(1, 3, 21, 21), torch.exp(-(torch.arange(-10, 11) ** 2) / 8) / (8 * torch.pi) ** 0.5
    point[0, 1, 10, 10] = 1
    kit.assert_near(apply(edits.Blur(2), point)[0], torch.eye(3)[1, :, None, None] * bell * bell[:, None])


def test_every_tile_moves_and_none_is_lost():
    def tiles(x):
        return [x[:, i : i + 2, j : j + 2].tolist() for i in range(0, 8, 2) for j in range(0, 8, 2)]

    before, after = tiles(X[0]), tiles(apply(edits.ShuffleTiles(), X)[0])
    assert sorted(before) == sorted(after)
    assert all(a != b for a, b in zip(before, after, strict=True))


def test_the_border_and_a_drawn_box_lie_on_the_picture_as_the_model_sees_it():
    def cropping(picture):
        return kit.to_tensor(picture.crop((4, 2, 12, 10)))

    seen = cropping(PICTURES[0])
    expected = seen[:, 1:7, 1:7].mean((1, 2), keepdim=True).repeat(1, 8, 8)
    expected[:, 1:7, 1:7] = seen[:, 1:7, 1:7]
    torch.testing.assert_close(apply(edits.Border(fill="mean"), PICTURES, cropping)[0][""], expected)
    expected = np.pad(seen[:, 1:7, 1:7], ((0, 0), (1, 1), (1, 1)), "symmetric")
    np.testing.assert_array_equal(apply(edits.Border(), PICTURES, cropping)[0][""], expected)
    seen[:, :, :4] = seen[:, :, 4:].flip(2)
    torch.testing.assert_close(apply(CoverDrawn([0, 0, 0.5, 1]), PICTURES, cropping)[0][""], seen)


def test_boxes_and_masks_for_all_and_for_each():
    mask, expected = np.zeros((12, 16), bool), PICTURES[0].copy()
    mask[2:5, 1:9] = True
    expected.paste((1, 2, 3), (1, 2, 9, 5))
    for where in ((1, 2, 9, 5), mask, [(1, 2, 9, 5), None], pd.DataFrame([[1, 2, 9, 5]] * 2), np.stack([mask, ~mask])):
        assert apply(edits.Cover(where, (1, 2, 3)), PICTURES)[0] == expected
    assert apply(edits.Cover([mask, None]), PICTURES)[1] == PICTURES[1]
    mean = np.array(PICTURES[0])[~mask].mean(0).round()
    assert apply(edits.Cover(mask, "mean"), PICTURES)[0].getpixel((1, 2)) == tuple(mean)
    for where, message in (((0.1, 0.1, 0.9, 0.9), "pixels"), (mask.T, "shape"), ([mask] * 3, "3 regions for 2")):
        with pytest.raises(ValueError, match=message):
            apply(edits.Cover(where), PICTURES)


def test_each_slice_of_a_volume_is_covered_with_its_own_mean():
    x = kit.noise(1, 0, shape=(1, 6, 8, 10))
    expected = x[0].clone()
    expected[..., :5] = x[0, ..., 5:].mean((2, 3), keepdim=True)
    torch.testing.assert_close(apply(edits.Cover((0, 0, 5, 8)), x)[0], expected)


def test_the_mean_of_a_large_picture_is_exact():
    picture = Image.new("RGB", (2000, 1500), (201, 101, 51))
    assert apply(edits.Cover((0, 0, 9, 9), "mean"), [picture] * 8, count=1) == [picture]


def test_a_fill_has_one_value_or_one_for_each_channel():
    with pytest.raises(ValueError, match=r"2 values.*each of its 3 channels"):
        apply(edits.Cover((0, 0, 5, 8), (1, 2)), X)


def test_a_file_holds_a_ready_made_edit_and_no_subclass_of_the_users():
    class Blur(edits.Blur):
        pass

    assert dump_edit(Blur(2)) is None
    assert type(restore_edit(dump_edit(edits.Blur(2)))) is edits.Blur


@pytest.mark.parametrize(
    ("edit", "text", "expected"),
    [
        (edits.DropWords("not"), "Not good, not a knot, nothing, I think not.", "good, a knot, nothing, I think."),
        (edits.DropWords(["at all", "c++"]), "no c++ at all here", "no here"),
        (edits.DropWords(["can", "n't"]), "I can, and don't; can't", "I, and do; ca"),
        (edits.DropWords("不"), "我不喜欢", "我喜欢"),
        (edits.ReplaceWords({"he": "she", "she": "he"}), "He said she left the shed", "She said he left the shed"),
        (edits.Regex(r"(\d+) stars", r"\1"), "5 stars", "5"),
    ],
)
def test_words(edit, text, expected):
    assert apply(edit, Texts([text])) == [expected]


def test_columns_keep_their_types_unless_the_value_needs_another():
    table = pd.DataFrame({"n": [1, 2, 3], "c": pd.Categorical(list("aba")), "b": [True, False, True]})
    for name, value in (("n", 7), ("c", "b"), ("b", False)):
        after = pd.concat(apply(edits.SetColumn(name, value), table))
        pd.testing.assert_frame_equal(after, table.assign(**{name: value}).astype(table.dtypes))
    assert apply(edits.SetColumn("n", 0.5), table)[0].n.iat[0] == 0.5
    assert apply(edits.SetColumn(1, 9), torch.zeros(2, 3))[0].tolist() == [0, 9, 0]


def test_a_column_is_drawn_from_other_rows():
    table = pd.DataFrame({"n": range(9), "m": range(9)})
    after = pd.concat(apply(edits.ShuffleColumn("n"), table))
    assert sorted(after.n) == list(after.m) == list(range(9))
    assert (after.n != table.n).all()
    assert set(pd.concat(apply(edits.ShuffleColumn("n", rows=table[:2] + 50), table)).n) == {50, 51}


def test_signals():
    time = torch.arange(100) / 100
    slow, fast = (torch.sin(2 * torch.pi * hertz * time) for hertz in (3, 20))
    x = torch.stack([slow + fast, 2 * slow + 1])[None]
    torch.testing.assert_close(
        apply(edits.DropBand(15, 25, 100), x)[0], torch.stack([slow, 2 * slow + 1]), atol=1e-4, rtol=0
    )
    flat = apply(edits.DropStretch(0.5, 1, rate=100), x)[0]
    torch.testing.assert_close(flat, torch.cat([x[0, :, :50], x[0, :, :50].mean(1, keepdim=True).expand(2, 50)], 1))
    with pytest.raises(ValueError, match=r"item '0'.*highest is 0.5. Check rate"):
        apply(edits.DropBand(15, 25), x)
    with pytest.raises(ValueError, match="must be time"):
        apply(edits.DropBand(15, 50, 100), x.mT)
