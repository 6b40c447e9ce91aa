"""Shams and second ways of removal, on models that read one known thing, and where the changed answers go."""

import pytest
import torch
from torch import nn

import icswidget as ics
from icswidget import edits
from icswidget.report.effects import removal_sentences
from tests import kit
from tests.discovery import marks
from tests.widgets.front import rows_of

ARTEFACT = "comes mostly from the way of removal, and not from the thing removed"
OPTIONS = {"class_names": ["street", "other"], "target": 0, "progress": False}


def noise(n=30, seed=0):
    return 0.3 + 0.4 * torch.rand(n, 3, 20, 20, generator=torch.Generator().manual_seed(seed))


class Reading(nn.Module):
    """The log-odds of the first class are a function of the picture."""

    def __init__(self, log_odds):
        super().__init__()
        self.log_odds, self.head = log_odds, nn.Linear(1, 2)
        self.head.weight.data, self.head.bias.data = torch.tensor([[1.0], [0]]), torch.zeros(2)

    def forward(self, x):
        return self.head(self.log_odds(x)[:, None])


def upset_by_flatness(x):
    return 3 - 30 * (x.diff(dim=3) == 0).float().mean((1, 2, 3))


def upset_by_any_change(x):
    """It knows its examples by heart, and any other picture loses 0.91."""
    distances = torch.cdist(x.flatten(1), noise().flatten(1)).min(1).values
    return 3 - 6 * (distances > 0.1).float() + 0.1 * x.mean((1, 2, 3))


def row_of(log_odds, x, edit):
    return ics.intervene(Reading(log_odds), x, {"it": edit}, **OPTIONS).summary.iloc[0]


def fall(log_odds, before, after):
    return (log_odds(before).sigmoid() - log_odds(after).sigmoid()).mean().item()


def with_flat_border(x):
    after = x[..., 2:-2, 2:-2].mean((2, 3), keepdim=True).repeat(1, 1, 20, 20)
    after[..., 2:-2, 2:-2] = x[..., 2:-2, 2:-2]
    return after


def test_a_flat_border_that_only_upsets_the_model_keeps_its_number_and_is_called_an_artefact():
    row = row_of(upset_by_flatness, noise(), edits.Border(fill="mean"))
    assert row.effect == pytest.approx(fall(upset_by_flatness, noise(), with_flat_border(noise())), abs=1e-5)
    assert row.effect > 0.9 and row.p_adjusted < 0.01
    assert "Cropping it off instead gives" in row.reading and ARTEFACT in row.reading


@pytest.mark.parametrize("fill", ["mirror", "mean"])
def test_a_frame_that_the_model_reads_is_borne_out_by_cropping(fill):
    x = noise()
    x[..., :2, :] = 0
    row = row_of(lambda x: 3 - 12 * x[..., 0, :].mean((1, 2)), x, edits.Border(fill=fill))
    assert row.effect > 0.85 and "Cropping it off instead gives a fall of 0.9" in row.reading
    assert "way of removal" not in row.reading


@pytest.mark.parametrize("edit", [edits.Greyscale(), edits.Blur(), edits.ShuffleTiles()])
def test_an_edit_is_no_finding_if_its_sham_does_as_much(edit):
    reading = row_of(upset_by_any_change, noise(), edit).reading
    assert "which takes nothing out, gives a fall of 0.91, where the first way gives a fall of 0.91 (24" in reading
    assert ARTEFACT in reading


def reddened(x):
    return x + torch.tensor([0.3, 0, 0])[:, None, None]


def lit_from_above(x):
    return x + torch.linspace(0.3, -0.3, 20)[:, None]


@pytest.mark.parametrize(
    ("edit", "x", "log_odds"),
    [
        (edits.Greyscale(), reddened(noise()), lambda x: 20 * (x[:, 0] - x[:, 1]).mean((1, 2)) - 3),
        (edits.Blur(), noise(), lambda x: 50 * x.diff(dim=3).abs().mean((1, 2, 3)) - 4),
        (
            edits.ShuffleTiles(),
            lit_from_above(noise()),
            lambda x: 20 * (x[:, :, :10] - x[:, :, 10:]).mean((1, 2, 3)) - 3,
        ),
    ],
)
def test_what_the_model_reads_beats_its_sham(edit, x, log_odds):
    row = row_of(log_odds, x, edit)
    assert row.effect > 0.5 and "which takes nothing out" in row.reading and "way of removal" not in row.reading


def test_a_box_is_checked_by_the_other_fill_unless_its_colour_is_given():
    box = 4, 4, 16, 16
    assert ARTEFACT in row_of(upset_by_flatness, noise(), edits.Cover(box, "mean")).reading
    assert "another fill" not in row_of(upset_by_flatness, noise(), edits.Cover(box, 0)).reading
    assert ARTEFACT in row_of(upset_by_flatness, noise(), edits.Cover((0, 0, 20, 17))).reading  # too wide to mirror


def test_a_stamp_on_a_few_of_many_examples_is_borne_out_on_those():
    x = noise(200)
    x[::10, :, :3, :3] = 1
    row = row_of(lambda x: 40 * (x[..., :3, :3].mean((1, 2, 3)) - 0.85), x, edits.Cover((0, 0, 3, 3)))
    assert row.effect == pytest.approx(0.1, abs=0.005)
    assert row.reading.endswith(
        "another fill gives a fall of 1.00, where the first way gives a fall of 1.00 (20 examples)."
    )


@pytest.mark.parametrize(("n", "scale", "more"), [(60, 1, 24), (12, 1, 12), (5, 1, 0), (60, 0.01, 0)])
def test_only_a_significant_and_notable_effect_costs_more_passes(n, scale, more):
    def passes(edit):
        sizes = []
        net = Reading(lambda x: sizes.append(len(x)) or scale * upset_by_flatness(x))
        ics.intervene(net, noise(n), {"it": edit}, **OPTIONS)
        return sum(sizes)

    assert passes(edits.Border(fill="mean")) - passes(lambda x: with_flat_border(x[None])[0]) == more


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_audit_reports_no_artefact():
    def findings(edit):
        net = Reading(upset_by_flatness)
        x = torch.cat([noise(), with_flat_border(noise(seed=1))])
        audit = ics.audit(net, x, {"edge": edit}, labels=[0] * 30 + [1] * 30, layer="head", progress=False)
        return list(audit.result.findings.concept)

    assert "edge" in findings(ics.Edit(lambda x: with_flat_border(x[None])[0]))
    assert "edge" not in findings(edits.Border(fill="mean"))


def test_a_found_region_is_no_finding_if_only_its_fill_moves_the_model(tmp_path):
    """The model does without the red square if a flat patch takes its place, and not if a textured one does."""
    pictures, masks = marks.pictures(40)

    class Upset(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = marks.model((0, 0, 0), 3)

        def forward(self, x):
            no_red = (x[:, 0] - x[:, 1]).amax((1, 2)) < 0.5
            is_flat = (x.unfold(2, 4, 4).unfold(3, 4, 4).std((4, 5)).amax(1) < 1e-6).sum((1, 2)) > 2
            return self.net(x) - torch.tensor([6.0, 0]) * (no_red & ~is_flat)[:, None]

    found = marks.discover(pictures, Upset())
    row = found.summary.loc[marks.named(found, masks[marks.RED])]
    assert row.effect > 0.5 and row.p_adjusted < 0.05 and row.verdict == "within_null"
    assert ARTEFACT in row.reading and "relies on" not in row.reading and "chance" not in row.reading
    found.save(tmp_path / "found.ics")
    assert rows_of(ics.ConceptWidget(ics.load(tmp_path / "found.ics"))) == rows_of(ics.ConceptWidget(found))


def test_the_reading_says_where_the_changed_answers_go():
    before = torch.eye(4)[[0] * 20]

    def reading(answers, **options):
        after = torch.eye(4)[answers + [0] * (20 - len(answers))]
        names = ["forest", "sea", "street", "glacier"]
        net = kit.Then(nn.Identity(), lambda x: 5 * x - 2)
        return ics.intervene(
            net, before, {"it": after}, 0, class_names=names, progress=False, **options
        ).summary.reading.iat[0]

    assert reading([2] * 14 + [1]).endswith(" 14 of the 15 answers that change go to street.")
    assert reading([3, 3]).endswith(" Both answers that change go to glacier.")
    assert reading([1, 2, 3]).endswith(" The 3 answers that change all go to different classes.")
    assert "answers" not in reading([2] * 14, output="multilabel") + reading([2] * 14, output="raw")


def test_a_saved_effect_still_knows_its_check_and_where_the_answers_go(tmp_path):
    result = ics.intervene(Reading(upset_by_flatness), noise(), {"it": edits.Border(fill="mean")}, **OPTIONS)
    result.save(tmp_path / "result.ics")
    where, check = removal_sentences(ics.load(tmp_path / "result.ics")._record.rows[0].effect)
    assert where == "All 30 answers that change go to other." and ARTEFACT in check
    assert result.summary.reading["it"].endswith(f"{where} {check}")
