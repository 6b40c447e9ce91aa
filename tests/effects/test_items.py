"""The effects of concepts that have only items, against the model itself on the same examples without the concept."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

import icswidget as ics
from benchmarks.validity.items import ignored
from tests import kit
from tests.effects.test_estimates import linear
from tests.widgets.front import ask, state_of

FEW = {"bootstraps": 20, "permutations": 2, "progress": False}
TOWNS = ["Ayr", "Bath", "Cork"]


def explained(model, items, negatives, examples, **options):
    explainer = ics.ConceptExplainer(model, {"c": ics.Concept(items, negatives)}, negatives=negatives, **FEW | options)
    return explainer, explainer.explain(examples, target=1)


def assert_holds(row, truth, evidence, widest):
    assert row.evidence == evidence, row.reading
    assert row.effect_low - 1e-6 <= truth <= row.effect_high + 1e-6
    assert row.effect_high - row.effect_low <= widest


def assert_same_when_loaded(explainer, result, examples, folder, model, preprocess=None):
    explainer.save(folder / "e.ics")
    again = ics.ConceptExplainer.load(folder / "e.ics", model, preprocess).explain(examples, target=1)
    pd.testing.assert_frame_equal(again.summary, result.summary, atol=1e-6)
    result.save(folder / "r.ics")
    assert repr(ics.load(folder / "r.ics")) == repr(result)


def people(n, seed):
    """Savings go with age, and outweigh it in the model. It reads neither the name nor the club."""
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 80, n)
    savings = (age + rng.normal(0, 15, n)).round()
    columns = {"age": age, "savings": savings, "town": rng.choice(TOWNS, n), "club": rng.choice(["chess", "golf"], n)}
    return pd.DataFrame(columns | {"name": [f"person {seed}-{i}" for i in range(n)]})


def encode(rows):
    return np.column_stack([(rows.age - 50) / 20, (rows.savings - 50) / 20, rows.town == "Ayr"]).astype("f4")


LENDER = linear([-1.0, 2.0, 1.5], 0)


def approved(rows):
    return LENDER(torch.tensor(encode(rows))).sigmoid().mean().item()


CONDITIONS = {
    "over 60": (lambda rows: rows.age > 60, "age"),
    "from 30 to 45": (lambda rows: rows.age.between(30, 45), "age"),
    "in Ayr": (lambda rows: rows.town == "Ayr", "town"),
    "a golfer": (lambda rows: rows.club == "golf", "club"),
}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_concept_that_is_one_column_is_measured_by_setting_that_column(condition):
    has, column = CONDITIONS[condition]
    rows, examples = people(500, 0), people(100, 1)
    lacking = rows[~has(rows)]
    _, result = explained(LENDER, rows[has(rows)][:80], lacking[:120], examples, preprocess=encode)
    without = [examples.assign(**{column: examples[column].mask(has(examples), new)}) for new in lacking[column][:120]]
    truth = approved(examples) - approved(pd.concat(without))
    row = result.summary.loc["c"]
    assert_holds(row, truth, "measured", 0.2)
    assert row.effect == pytest.approx(truth, abs=0.03)
    assert f"differ from their negatives in {column}" in row.reading
    assert not kit.local(result, "c", "effect")[~has(examples)].any()


def test_a_one_hot_column_is_changed_with_the_rest_of_its_category():
    model = linear([1.0, 2, -1, 0, 0.5, -0.5], 0)

    def rows(towns, seed):
        rng = np.random.default_rng(seed)
        columns = rng.normal(size=(len(towns), 1)), np.eye(3)[towns], np.eye(2)[rng.integers(0, 2, len(towns))]
        return torch.tensor(np.hstack(columns)).float()

    row = explained(model, rows([0] * 40, 0), rows([1, 2] * 24, 1), rows([0] * 20, 2))[1].summary.loc["c"]
    before, *after = (model(rows([town] * 20, 2)).sigmoid().mean().item() for town in range(3))
    assert row.effect == pytest.approx(before - np.mean(after), abs=1e-5)
    assert "in column 1, column 2 and column 3. Where column 1 is 1" in row.reading


def test_other_columns_that_differ_are_listed_apart_and_a_file_keeps_the_edit(tmp_path):
    rows, examples = people(400, 0), people(120, 1).query("age > 60")
    items, negatives = rows.query("age > 60")[:60], rows.query("age <= 60")[:80]
    explainer, result = explained(LENDER, items, negatives, examples, preprocess=encode)
    assert result.summary.effect_high["c"] < 0 and "of their own: savings (about +0." in result.summary.reading["c"]
    assert_same_when_loaded(explainer, result, examples, tmp_path, LENDER, encode)
    assert b"person 0-" not in zipfile.ZipFile(tmp_path / "e.ics").read("manifest.json")


def test_real_concepts_that_the_model_ignores_seldom_get_a_verdict():
    trials = [
        ignored.outcome(*ignored.drawn(seed, False), seed, True, bootstraps=20, permutations=2) for seed in range(30)
    ]
    counts = pd.DataFrame(trials).sum()
    assert counts["beat shuffled labels"] >= 10
    assert counts["get a verdict"] <= 4  # a true rate of 5% exceeds this once in sixty times


SIGNALS = nn.Sequential(nn.Flatten(), linear([0.25] * 8 + [0.4] * 8 + [0.0] * 24, -1))


def signals(n, seed, concept=0, other=0):
    """No edit is found for these. The concept lies in the first eight values, and another cause in the next eight."""
    x = kit.noise(n, seed, None, (40,))
    x[:, :8] += concept
    x[:, 8:16] += other
    return x.reshape(n, 2, 20)


def fall(examples):
    return (SIGNALS(examples).sigmoid() - SIGNALS(examples - signals(1, 0, 1) + signals(1, 0)).sigmoid()).mean().item()


@pytest.mark.parametrize(("added", "cause"), [(0.5, "points against the effect"), (0, "does not bear it out")])
def test_no_verdict_goes_against_a_measured_effect(added, cause):
    """The edit also changes values that the model has no weight on."""
    change = signals(1, 0, added)[0] - signals(1, 0)[0] + torch.eye(2)[1][:, None]
    concepts = {"c": ics.Concept(signals(40, 0, 1), edit=lambda x: x + change)}
    options = {"negatives": signals(60, 1), "correction": "none", **FEW}
    examples = torch.cat([signals(20, 2, 1), signals(20, 3)])
    result = ics.ConceptExplainer(SIGNALS, concepts, **FEW, negatives=signals(60, 1)).explain(examples[:20], target=1)
    audited = ics.audit(SIGNALS, examples, concepts, [1] * 20 + [0] * 20, **options).result.of_class(1)
    for row in (result.summary.loc["c"], audited.summary.loc["c"]):
        assert row.ics > 0 and row.p_adjusted <= 0.05 and row.verdict == "within_null" and cause in row.reading
    assert set(result.local.verdict) == {"within_null"}
    assert state_of(ics.ConceptWidget(result))["rows"][0]["ics"]["words"] == "not borne out"


def test_an_audit_measures_a_concept_that_has_only_items():
    rows, examples = people(400, 0), people(150, 1)
    concepts = {"in Ayr": rows.query("town == 'Ayr'")[:40]}
    labels = (LENDER(torch.tensor(encode(examples)))[:, 0] > 0).int().numpy()
    negatives = rows.query("town == 'Bath'")[:50]
    result = ics.audit(LENDER, examples, concepts, labels, preprocess=encode, negatives=negatives, **FEW).result
    finding = result.findings.query("concept == 'in Ayr' and target == 1").iloc[0]
    own = examples[labels == 1]
    assert (finding.kind, finding.evidence) == ("concept", "measured")
    assert finding.effect == pytest.approx(approved(own) - approved(own.assign(town="Bath")), abs=1e-5)


def test_twins_in_any_order_give_narrow_bounds(tmp_path):
    examples = signals(30, 2, 1)
    explainer, result = explained(SIGNALS, signals(40, 0, 1), signals(40, 0).flip(0), examples)
    row = result.summary.loc["c"]
    assert_holds(row, fall(examples), "unadjusted", 0.3)
    assert row.effect == pytest.approx(fall(examples), abs=0.03)
    assert "falls by between" in row.reading and "40 items and their twins" in row.reading
    assert_same_when_loaded(explainer, result, examples, tmp_path, SIGNALS)


@pytest.mark.parametrize("other", [0, -0.5])
def test_bounds_hold_whatever_else_sets_the_negatives_apart(other):
    examples = signals(30, 2, 1)
    row = explained(SIGNALS, signals(40, 0, 1), signals(40, 1, 0, other), examples)[1].summary.loc["c"]
    assert_holds(row, fall(examples), "unadjusted", 0.8)


def test_a_concept_that_could_be_a_whole_class_gets_no_number():
    row = explained(SIGNALS, signals(40, 0, 1, 1), signals(40, 1, 0, -1), signals(30, 2, 1, 1))[1].summary.loc["c"]
    assert row.evidence == "none" and row[["effect", "effect_low", "effect_high"]].isna().all()
    assert "all of that or for none" in row.reading and row.verdict == "raises"


def test_items_of_another_kind_than_the_examples_give_no_number():
    examples = signals(30, 2, 1)
    examples[:, 1] += torch.arange(20) > 5
    row = explained(SIGNALS, signals(40, 0, 1), signals(40, 1), examples)[1].summary.loc["c"]
    assert row.evidence == "none" and "of another kind than the examples" in row.reading


def looking_for_red():
    """Its first channel is red less blue, and its second is brightness."""
    convolution, classifier = nn.Conv2d(3, 2, 4, 4, bias=False), nn.Linear(2, 1)
    convolution.weight.data[:] = torch.tensor([[1, 0, -1], [0.3, 0.3, 0.3]])[..., None, None] / 16
    classifier.weight.data[0], classifier.bias.data[0] = torch.tensor([15.0, 5]), -3
    return nn.Sequential(convolution, nn.AdaptiveAvgPool2d(1), nn.Flatten(), classifier)


def scenes(n, seed, cast=0):
    rng = np.random.default_rng(seed)
    values = rng.uniform(80, 170, (n, 1, 1, 1)) + rng.normal(0, 12, (n, 24, 24, 1)) + rng.normal(0, 3, (n, 1, 1, 3))
    return [Image.fromarray(np.uint8(picture + np.array([cast, 0, -cast]))) for picture in values]


def test_a_colour_cast_is_taken_out_of_the_pictures_that_have_it(tmp_path):
    model, to_tensor = looking_for_red(), ics.datasets.to_tensor
    examples, plain = scenes(10, 2, 18) + scenes(10, 3), scenes(10, 2) + scenes(10, 3)
    explainer, result = explained(model, scenes(24, 0, 18), scenes(24, 1), examples, preprocess=to_tensor)
    before, after = (model(torch.stack(list(map(to_tensor, some)))).sigmoid()[:, 0] for some in (examples, plain))
    row = result.summary.loc["c"]
    assert_holds(row, (before - after).mean(), "measured", 0.3)
    assert row.effect == pytest.approx((before - after).mean().item(), abs=0.03)
    assert list(kit.local(result, "c", "effect") > 0) == [True] * 10 + [False] * 10
    assert "by a warm colour cast" in row.reading
    widget = ics.ConceptWidget(result)
    assert ask(widget, "after", of=[0, 0])["value"] != state_of(widget)["items"][0]["preview"]
    assert_same_when_loaded(explainer, result, examples, tmp_path, model, to_tensor)


def test_a_phrase_is_deleted_from_the_texts():
    words = ["the", "food", "room", "was", "is", "warm", "cold", "here", "today", "fine", "tea", "bed"]
    vocabulary = [*words, "sent", "from", "my", "phone"]

    def texts(n, seed, ending=""):
        rng = np.random.default_rng(seed)
        return [" ".join(rng.choice(words, 8)) + ending for _ in range(n)]

    def counts(text):
        return torch.tensor([float(text.split().count(word)) for word in vocabulary])

    model = linear([0.2, -0.2] * 6 + [0.5] * 4, -1)
    signed = " sent from my phone"
    _, result = explained(model, texts(30, 0, signed), texts(30, 1), texts(12, 2, signed), preprocess=counts)
    before, after = (model(torch.stack(list(map(counts, texts(12, 2, end))))).sigmoid()[:, 0] for end in (signed, ""))
    kit.assert_near(kit.local(result, "c", "effect"), (before - after).detach().numpy())
    assert "by \u201csent from my phone\u201d" in result.summary.reading["c"]


def test_a_texture_is_blurred_where_the_concepts_map_shows_it():
    """The items are whole swatches, and too few for any cue. The examples have a patch of the texture."""
    convolution, classifier = nn.Conv2d(1, 2, 4, 4, bias=False), nn.Linear(2, 1)
    convolution.weight.data[:, 0] = torch.stack([torch.tensor([1.0, -1] * 2).expand(4, 4), torch.ones(4, 4)]) / 16
    classifier.weight.data[0], classifier.bias.data[0] = torch.tensor([6.0, 20]), -2
    model = nn.Sequential(convolution, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), classifier)

    def pictures(n, seed, rows):
        x = kit.noise(n, seed, None, (1, 32, 32)) / 10 + 0.1 + kit.noise(n, seed + 9, None, (1, 1, 1)) / 5
        x[:, :, :rows] += torch.tensor([1.0, -1] * 16) * (0.7 if rows == 32 else 1)
        return x

    examples = pictures(40, 2, 16)
    row = explained(model, pictures(12, 0, 32), pictures(12, 1, 0), examples)[1].summary.loc["c"]
    truth = (model(examples).sigmoid() - model(pictures(40, 2, 0)).sigmoid()).mean().item()
    assert_holds(row, truth, "measured", 0.5)
    assert "map shows it were blurred" in row.reading and truth > 0.2
