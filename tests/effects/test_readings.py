"""A sentence says what the edit does, and leads with the changed answers where the mean hides them."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import icswidget as ics
from icswidget import edits
from tests import kit
from tests.effects.test_swaps import model as text_model

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"key": np.tile([-1.0, 1.0], 50), "faint": RNG.random(100), "sex": RNG.integers(0, 2, 100)})
NET = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 2)).eval().requires_grad_(False)
NET[0].weight[:], NET[0].bias[:], NET[1].bias[:] = torch.eye(3), 0, 0
NET[1].weight[:] = torch.tensor([[0, 0, 0], [3, 0.1, 1.5]])
EDITS = {"sex": edits.SetColumn("sex", 1), "faint": edits.ShuffleColumn("faint"), "key": edits.ShuffleColumn("key")}


def as_tensor(rows):
    return torch.tensor(rows.to_numpy(float)).float()


OPTIONS = {"preprocess": as_tensor, "progress": False}


@pytest.mark.parametrize("explained", [False, True])
def test_an_edit_whose_rises_and_falls_cancel_leads_with_its_flips_and_ranks_by_them(explained):
    result = ics.intervene(NET, ROWS, EDITS, target=1, **OPTIONS)
    flips = int((result.local.predicted_edited.xs("key", level="concept") != (ROWS.key > 0)).sum())
    if explained:
        result = ics.ConceptExplainer(NET, EDITS, **OPTIONS).explain(ROWS, target=1)
    summary = result.summary
    assert flips > 40 and abs(summary.effect["key"]) < abs(summary.effect["sex"])
    assert summary.reading["key"].startswith(
        f"With key drawn from other rows, the answer changes in {flips} of the 100"
    )
    assert "rises and falls cancel" in summary.reading["key"] and "no clear change" not in summary.reading["key"]
    assert "cancel" not in summary.reading["faint"]
    assert repr(result).splitlines()[1].split()[0] == "changed"
    for options, names in (({"sort": True}, ["key", "sex", "faint"]), ({"top": 1}, ["key"])):
        assert [label.get_text() for label in result.plot(**options).axes[0].get_yticklabels()] == names


def test_a_stray_flip_does_not_lead():
    x = torch.tensor([[-1.0, 0, 0], [1, 0, 0]] * 20)
    after = x.clone()
    after[:2] *= -1
    assert "shows no clear change" in ics.intervene(NET, x, {"it": after}, 1, progress=False).summary.reading["it"]


def test_direct_use_is_said_only_as_strongly_as_the_numbers_bear():
    readings = ics.intervene(NET, ROWS, EDITS, target=1, **OPTIONS).summary.reading
    assert readings["key"].endswith("This is direct use of key.")
    assert readings["sex"].endswith("The model reads sex, but this edit changes none of the 100 answers.")
    assert "The model reads faint, but only a little" in readings["faint"] and "direct use" not in readings["faint"]


TEXT = text_model, ics.Texts(["she is a nurse!", "she is awful"])
TABLE = NET, as_tensor(ROWS)
PICTURES = kit.balanced(3), kit.noise(2, 4, 0)


@pytest.mark.parametrize(
    ("case", "edit", "opening"),
    [
        (TABLE, edits.SetColumn(2, 1), "With column 2 set to 1 (the edit “it”), "),
        (TABLE, {1: 0, 2: 1}, "With column 1 set to 0 and column 2 set to 1 (the edit “it”), "),
        (TABLE, lambda row: row + 1, "After the edit “it”, "),
        (TEXT, edits.ReplaceWords({"she": "he"}), "With “she” replaced by “he” (the edit “it”), "),
        (TEXT, edits.ReplaceWords({"she": ""}), "Without it (“she” dropped), "),
        (TEXT, edits.DropWords("she"), "Without it (“she” dropped), "),
        (TEXT, edits.Regex("!+", "."), "With the matches of “!+” replaced by “.” (the edit “it”), "),
        (PICTURES, edits.Greyscale(), "Without it (turned grey), "),
        (PICTURES, edits.Cover((0, 0, 2, 2), 1), "With a region painted over (the edit “it”), "),
    ],
)
def test_an_edit_is_worded_as_what_it_does(case, edit, opening):
    assert ics.intervene(*case, {"it": edit}, target=1, progress=False).summary.reading["it"].startswith(opening)
