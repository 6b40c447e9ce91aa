"""What is said of a table's groups, and of pasting their columns, holds when it is counted by hand."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import icswidget as ics

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(240, 4)).round(3), columns=["income", "debt", "age", "rooms"])
NET = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)).eval().requires_grad_(False)
NET[0].weight[:], NET[0].bias[:] = torch.cat([torch.eye(4), -torch.eye(4)]), 0
NET[2].weight[0], NET[2].weight[1], NET[2].bias[:] = 0, torch.tensor([4, -4, 1, 0, -4, 4, -1, 0]), 0


def as_tensor(rows):
    return torch.tensor(rows.to_numpy()).float()


def probability(rows):
    return NET(as_tensor(rows)).softmax(1)[:, 1].numpy()


OPTIONS = {"target": 1, "preprocess": as_tensor, "progress": False}
OTHERS = TABLE[probability(TABLE) < 0.5]


@pytest.fixture(scope="module")
def found():
    return ics.discover(NET, TABLE, 6, paste_onto=True, **OPTIONS)


def regions(found, name):
    return np.array([found.region(index, name) for index in range(len(TABLE))])


def test_pasting_takes_every_row_of_a_group_to_many_others_and_claims_what_its_interval_bears(found):
    for name, row in found.summary.iterrows():
        cells = regions(found, name)
        lenders = TABLE.loc[cells.any(1) & found.examples.held_out, cells.any(0)]
        pasted = [probability(OTHERS.assign(**values)).mean() for _, values in lenders.iterrows()]
        assert row.pasted == pytest.approx(np.mean(pasted) - probability(OTHERS).mean(), abs=0.06)
        sentence = row.reading.partition("Pasted onto ")[2]
        assert sentence.startswith(f"{len(OTHERS)} examples") and f"taken from {len(lenders)} examples" in sentence
        assert f"{abs(row.pasted_high):.2f}" in sentence
        assert bool(re.search("it (raises|lowers)", sentence)) <= (row.pasted_low * row.pasted_high > 0)
    assert (found.summary.pasted_low < 0).any() and (found.summary.pasted_low > 0).any()


def assert_counted(reading, rows, inside):
    assert f"a group of {inside.sum()} rows" in reading
    clauses = re.findall(r"(\w+) is (over|at most) (\S+) in (\w+) of them", reading)
    for column, relation, limit, count in clauses:
        holds = (rows[column] > float(limit)) == (relation == "over")
        assert count == ("all" if holds[inside].all() else str(holds[inside].sum()))
    return [count for *_, count in clauses]


def test_a_description_counts_the_rows_at_hand_that_it_holds_for(found, tmp_path):
    found.save(tmp_path / "found.ics")
    loaded = ics.load(tmp_path / "found.ics")
    explainer = ics.ConceptExplainer(NET, loaded, preprocess=as_tensor, progress=False)
    on_fewer = explainer.explain(TABLE[:150], target=1).summary.reading
    counts = []
    for name in found:
        inside = regions(found, name).any(1)
        counts += assert_counted(found.summary.reading[name], TABLE, inside)
        assert assert_counted(on_fewer[name], TABLE[:150], inside[:150])
    assert set(counts) - {"all"}
    drawn = [[text.get_text() for text in result.plot().axes[0].texts] for result in (found, loaded)]
    assert drawn[0] == drawn[1] and all(re.search(r"in\s\d+\sof\s\d+\srows", text) for text in drawn[0])


def test_a_found_concept_whose_rises_and_falls_cancel_leads_with_its_flips():
    table = TABLE / 100
    table.loc[::2, "age"] += 1
    table.loc[1::2, "rooms"] += 1
    first = ics.discover(EitherWay(), table, 2, "layer", **OPTIONS).summary.iloc[0]
    assert abs(first.effect) < 0.15 and "rises and falls cancel" in first.reading
    assert re.match(r"Giving the columns of concept \d \(rooms is .*\) another row's values changes", first.reading)


class EitherWay(nn.Module):
    """Having rooms turns the answer round, whichever it was."""

    def __init__(self):
        super().__init__()
        self.layer = nn.ReLU()

    def forward(self, x):
        odds = 10 * x[:, 0].sign() * (self.layer(x)[:, 3] - 0.5)
        return torch.stack([0 * odds, odds], 1)
