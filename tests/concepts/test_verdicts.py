"""Verdicts stay sound with many concepts, near-copies and concepts that cannot be seen, and say what they mean."""

import numpy as np
import pytest
import torch
from torch import nn

import icswidget as ics
from icswidget.support.statistics import staged_p
from tests import kit
from tests.effects.test_estimates import linear
from tests.widgets.front import ask, state_of

ROWS = {"layers": "0", **kit.FEW}


def rows(n, seed, column=None, width=6):
    return kit.noise(n, seed, None, (width,)) + (0 if column is None else 2 * torch.eye(width)[column])


@pytest.mark.slow
def test_many_concepts_get_further_nulls_only_where_they_can_matter(tmp_path):
    concepts = {"used": rows(25, 0, 0), **{f"made up {i}": rows(10, 10 + i) for i in range(54)}}
    model, x = linear([3.0, 0, 0, 0, 0, 0]), rows(8, 2, 0)
    explainer = ics.ConceptExplainer(model, concepts, negatives=rows(40, 1), **ROWS)
    result = explainer.explain(x, target=1)
    assert list(result.summary.verdict) == ["raises"] + ["not_encoded"] * 54
    assert result.summary.encoded_p["used"] == 1 / 2081
    assert not any("Too few" in note for note in result.notes)
    alone = ics.ConceptExplainer(model, {"used": concepts["used"]}, negatives=rows(40, 1), **ROWS).explain(x, target=1)
    kept = ["ics", "null_low", "null_high", "auc"]
    np.testing.assert_allclose(result.summary[kept].iloc[0], alone.summary[kept].iloc[0])
    explainer.save(tmp_path / "e")
    assert (tmp_path / "e").stat().st_size < 650_000  # about 350 kB, and 85 kB for each concept with further nulls
    assert ics.ConceptExplainer.load(tmp_path / "e", model).explain(x, target=1).summary.verdict["used"] == "raises"


def test_the_staged_rule_is_a_valid_test():
    draws = np.random.default_rng(0).random((200_000, 41))
    p = staged_p(draws[:, 0], draws[:, 1:], 10)
    assert p.min() == 1 / 41
    for level in (0.025, 0.05, 0.1, 0.2, 0.5):
        assert (p <= level).mean() <= level + 0.002


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "size"), [((6,), 0.001), ((3, 12, 12), 0.02)])
def test_near_copies_count_as_one_item(shape, size):
    model, encoded = kit.seeded(lambda: nn.Sequential(nn.Flatten(), nn.Linear(int(np.prod(shape)), 2))), 0
    for trial in range(20):
        frames = kit.noise(4, trial, None, shape).repeat_interleave(9, 0) + size * kit.noise(36, 99, None, shape)
        with pytest.warns(UserWarning) as warned:
            explainer = ics.ConceptExplainer(
                model, {"c": frames}, negatives=kit.noise(50, 50 + trial, None, shape), **ROWS
            )
        assert any("4 of its 36 items differ" in str(warning.message) for warning in warned)
        encoded += explainer.explain(frames[:1]).summary.verdict["c"] != "not_encoded"
    assert encoded <= 3


def test_looser_groups_get_a_warning():
    frames = rows(4, 0, None, 40).repeat_interleave(9, 0) + 0.3 * rows(36, 1, None, 40)
    with pytest.warns(UserWarning, match="fall into about [4-8] tight groups"):
        ics.ConceptExplainer(linear([1.0] * 40), {"c": frames}, negatives=rows(50, 2, None, 40), **ROWS)


@pytest.mark.filterwarnings("error:.*has duplicates")
def test_rows_that_are_merely_alike_are_no_copies():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.eye(5)[rng.integers(0, 5, 80)], rng.integers(18, 70, 80), rng.normal(size=80)])
    explainer = ics.ConceptExplainer(linear([0.1] * 7), {"c": x[:40]}, negatives=x[40:], **ROWS)
    assert not any("has duplicates" in note for note in explainer.explain(x[:2]).notes)


def test_a_concept_that_counts_by_its_absence_says_so_in_the_table_and_in_print():
    women, everyone = rows(40, 0, 0, 40), torch.cat([rows(20, 1, 0, 40), rows(60, 2, None, 40)])
    explainer = ics.ConceptExplainer(linear([-3.0] + [0] * 39), {"female": women}, negatives=everyone, **ROWS)
    result = explainer.explain(rows(8, 3, None, 40) - torch.eye(40)[0], target=1)
    assert result.summary.verdict["female"] == "raises"
    assert "by its absence" in result.summary.reading["female"] and "raises, by being absent" in repr(result)


def test_a_concept_that_is_not_encoded_adds_no_coverage_and_its_map_has_a_caveat():
    made_up = {f"made up {i}": kit.noise(14, 20 + i) for i in range(2)}
    widget = ics.ConceptWidget(explainer := kit.explainer(None, {"red": kit.CONCEPTS["red"], **made_up}), kit.EXAMPLES)
    assert list(widget.result.summary.verdict[1:]) == ["not_encoded"] * 2
    alone = kit.explainer(None, {"red": kit.CONCEPTS["red"]}).explain(kit.EXAMPLES)
    kit.assert_near(widget.result.examples.coverage, alone.examples.coverage, 1e-6)
    row = state_of(widget)["rows"][1]
    assert "may be noise" in row["mapNote"] and row["ics"]["words"] == "cannot tell from these items"
    assert "may use the concept all the same" in row["ics"]["sentence"]
    assert ask(widget, "detail", of=1)["value"]["encoded"]["words"] == "Cannot tell from these items"
    with pytest.warns(UserWarning, match="may be noise"):
        explainer.concept_map(kit.EXAMPLES[0], "made up 0")


@pytest.mark.parametrize(
    ("start", "end", "covered", "expected"),
    [
        (0.5, 0.51, -0.01, "hardly moves"),
        (0.2, 0.7, -0.1, "work against the 0.50 rise"),
        (0.7, 0.2, -0.1, "carry 0.10 of the 0.50 fall"),
    ],
)
def test_the_coverage_sentence_makes_sense(start, end, covered, expected):
    """The log-odds are the sum of two columns, and the concept lies along the first."""
    negatives = rows(20, 0, None, 2) * torch.eye(2)[0]
    concepts = {"c": ics.Concept(negatives + 5 * torch.eye(2)[0], negatives)}
    explainer = ics.ConceptExplainer(linear([1.0, 1.0], 0), concepts, **ROWS)
    before, after = torch.tensor([start, end]).logit()
    share = covered / (end - start)
    baseline = torch.tensor([[0, before]])
    example = baseline + (after - before) * torch.tensor([share, 1 - share])
    widget = ics.ConceptWidget(explainer, example, target=1, baseline=baseline)
    assert expected in state_of(widget)["coverage"]


def test_a_baseline_unlike_its_negatives_gets_a_note():
    model = nn.Sequential(nn.Identity(), kit.Then(linear([1.0, 0, 0, 0, 0, 0], 0), lambda y: 4 - 4 * y.square()))
    negatives = 4 * rows(200, 1)
    explainer = ics.ConceptExplainer(model, {"c": rows(20, 0, 1)}, negatives=negatives, **ROWS)
    note = f"average {model(negatives[kit.set_aside(200)]).sigmoid().mean():.2f}"
    assert any(note in one for one in explainer.explain(rows(3, 2), target=1).notes)
    assert not any("not typical" in one for one in kit.explainer().explain(kit.EXAMPLES).notes)


@pytest.mark.parametrize("own", [True, False])
def test_pairs_that_preprocess_makes_identical_have_an_answer(own):
    plain = kit.pictures(15, 0, None, (10, 8))
    marked = [picture.copy() for picture in plain]
    for picture in marked:
        picture.putpixel((9, 0), (255, 0, 0))
    concepts = {"mark": ics.Concept(marked, plain if own else None), "red": kit.pictures(15, 1, 0)}
    options = {"negatives": plain, "preprocess": lambda picture: kit.to_tensor(picture.crop((0, 0, 8, 8)))}
    summary = ics.ConceptWidget(kit.explainer(None, concepts, **options), marked).result.summary
    assert (summary.effect["mark"], summary.verdict["mark"]) == (0, "not_encoded")
    assert "the model cannot see it" in summary.reading["mark"]
