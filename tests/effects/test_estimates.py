"""Effects beside the ICS: measured and adjusted, on models whose true effects have a closed form."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from scipy.special import expit, logit
from torch import nn

import icswidget as ics
from tests import kit
from tests.effects.test_intervene import no_red
from tests.widgets.front import effect_sentences

FEW = {**kit.FEW, "layers": "0"}
WEIGHTS = [2.0, 0.0, -1.0, 3.0, 0.3, 0.0]  # of: used, idle, against, the class itself, and two of noise


def linear(weights=WEIGHTS, bias=-2.0):
    layer = nn.Linear(len(weights), 1)
    layer.weight.data[0], layer.bias.data[0] = torch.tensor(weights), bias
    return nn.Sequential(nn.Identity(), layer)


def world(n, seed):
    """The idle attribute goes with the class, and the one that is used goes with the one against."""
    rng = np.random.default_rng(seed)
    label, against = rng.integers(0, 2, (2, n))
    table = pd.DataFrame(
        {"used": against ^ (rng.random(n) < 0.3), "idle": label ^ (rng.random(n) < 0.1), "against": against}
    )
    x = np.column_stack([table, label, rng.normal(size=(n, 2))]) + rng.normal(0, 0.02, (n, 6))
    return torch.tensor(x).float(), table, label


def truth(x, has, column, value=torch.sigmoid):
    without = x.clone()
    without[:, column] -= torch.tensor(np.array(has))
    return (value(linear()(x)) - value(linear()(without)))[:, 0].detach().numpy()


ITEMS, TABLE, LABELS = world(300, 0)
X, HAS, _ = world(100, 1)


@pytest.fixture(scope="module")
def annotated():
    return ics.ConceptExplainer(linear(), ics.Annotations(ITEMS, TABLE, LABELS), **FEW)


def test_adjusted_effects_are_true_for_the_class_and_for_each_example(annotated):
    result = annotated.explain(X, target=1)
    for column, name in enumerate(TABLE):
        expected, row = truth(X, HAS[name], column), result.summary.loc[name]
        # Noise of 0.3 in the log-odds of some 30 telling items leaves a standard error of 0.015 in a probability.
        np.testing.assert_allclose(kit.local(result, name, "effect"), expected, atol=0.045)
        assert row.effect_low < expected.mean() < row.effect_high
        assert row.effect == pytest.approx(kit.local(result, name, "effect").mean())
    assert list(result.summary.evidence) == ["adjusted"] * 3
    assert [reading.split()[4] for reading in result.summary.reading] == ["falls", "shows", "rises"]


def test_with_no_label_the_idle_concept_seems_to_matter_and_a_note_says_so():
    result = ics.ConceptExplainer(linear(), ics.Annotations(ITEMS, TABLE), **FEW).explain(X, target=1)
    assert result.summary.effect["idle"] > 0.1
    assert any("no labels" in note for note in result.notes)


def test_an_example_among_the_items_goes_by_its_annotation(annotated):
    lacking = kit.local(annotated.explain(ITEMS[:30], target=1), "used", "effect") == 0
    assert list(lacking) == list(TABLE.used[:30] == 0)


def test_a_regression_gets_the_weights_themselves():
    explainer = ics.ConceptExplainer(linear(), ics.Annotations(ITEMS, TABLE, LABELS), output="raw", **FEW)
    for column, name in enumerate(TABLE):
        row = explainer.explain(ITEMS[TABLE[name].to_numpy(bool)]).summary.loc[name]
        assert row.effect_low < WEIGHTS[column] < row.effect_high < row.effect_low + 0.3


def test_blanks_categories_and_columns_that_cannot_be_told_apart():
    table = TABLE.assign(
        used=TABLE.used.map({0: "plain", 1: "marked"}).mask(TABLE.index % 4 == 0),
        twin=1 - TABLE.against,
        same=LABELS,
        rare=TABLE.index == 7,
    )
    result = ics.ConceptExplainer(linear(), ics.Annotations(ITEMS, table, LABELS), **FEW).explain(X, target=1)
    summary = result.summary
    assert summary.effect["used=marked"] == pytest.approx(truth(X, HAS.used, 0).mean(), abs=0.02)
    assert summary.effect["used=plain"] == pytest.approx(truth(X, HAS.used - 1, 0).mean(), abs=0.02)
    assert summary.loc[["against", "twin", "same", "rare"], ["effect", "effect_low"]].isna().all(axis=None)
    assert summary.reading["twin"].startswith("twin: it never varies apart from 'against', so")
    assert summary.reading["same"].startswith("same: it never varies apart from the label, so")
    assert "only about one item" in summary.reading["rare"] and summary.verdict["rare"] == "not_tested"
    assert not any("'used=marked' and 'used=plain'" in note for note in result.notes)


def test_annotated_items_are_read_once_and_a_fifth_is_the_baseline():
    model = nn.Sequential(kit.Bulky(), linear())
    rows = kit.count_rows(model[0])
    annotations = ics.Annotations(ITEMS[:100], TABLE[:100])
    explainer = ics.ConceptExplainer(model, annotations, layers="0.wide", channel_axis=1, **kit.FEW)
    assert sum(rows) <= 100 + 20 + 15  # the baseline's items again, and the few that check the model
    expected = linear()(ITEMS[:100][kit.set_aside(100)].mean(0)).sigmoid().item()
    assert explainer.explain(X[:1], target=1).examples.baseline_probability[0] == pytest.approx(expected, abs=1e-5)


def test_annotations_follow_their_items_and_the_model():
    items, model = ITEMS.clone(), linear()
    widget = ics.explore(model, X, ics.Annotations(items, TABLE, LABELS), target=1, **FEW)
    model[1].weight.data[0, 0], items[:, 5] = 0, 0
    widget.refresh()
    assert abs(widget.result.summary.effect["used"]) < 0.01


def test_an_edit_in_an_explainer_equals_intervene_and_leaves_the_ics_alone():
    concepts = {
        "red": ics.Concept(kit.CONCEPTS["red"], edit=no_red),
        "green": kit.CONCEPTS["green"],
        "only": ics.Edit(no_red),
    }
    explainer = kit.explainer(None, concepts)
    with ThreadPoolExecutor(2) as executor:
        results = [explainer.explain(kit.EXAMPLES, target=1, executor=one) for one in (None, executor)]
    alone = ics.intervene(kit.skip(), kit.EXAMPLES, {"red": no_red}, target=1, progress=False)
    plain = kit.explainer().explain(kit.EXAMPLES, target=1).summary
    for result in results:
        assert list(result.summary.evidence) == ["measured", "unadjusted", "measured"]
        for name in ("red", "only"):
            kit.assert_near(kit.local(result, name, "effect"), alone.local.effect, 1e-4)
        pd.testing.assert_frame_equal(result.summary.loc[plain.index, :"verdict"], plain.loc[:, :"verdict"], atol=1e-6)
    assert np.isnan(result.summary.ics["only"]) and result.summary.verdict["only"] == "not_tested"
    assert "There is no ICS for 'only': it is only an edit, with no items to find its direction from." in result.notes
    with pytest.raises(ValueError, match="only an edit"):
        explainer.cav("only")


def test_edits_alone_need_no_items_and_follow_the_model():
    explainer = ics.ConceptExplainer(model := kit.skip(), {"red": ics.Edit(no_red)}, progress=False)
    explainer.add_concept("colour", ics.edits.Greyscale())
    for _ in range(2):
        expected = ics.intervene(model, kit.EXAMPLES, {"red": no_red, "colour": ics.edits.Greyscale()}, progress=False)
        kit.assert_near(explainer.explain(kit.EXAMPLES).local.effect, expected.local.effect, 1e-4)
        kit.train(model)


def test_edited_examples_fit_only_the_examples_that_they_were_made_for():
    explainer = ics.ConceptExplainer(kit.skip(), {"half": ics.Edit(kit.EXAMPLES / 2)}, progress=False)
    explainer.explain(kit.EXAMPLES)
    with pytest.raises(ValueError, match="item '0' of examples is not the one"):
        explainer.explain(kit.EXAMPLES.flip(0))


def test_two_sufficient_cues_are_named_where_the_effect_is_small_and_the_ics_large():
    def rows(n, seed, *cues):
        return kit.noise(n, seed, shape=(40,)) / 5 + torch.eye(40)[list(cues)].sum(0)

    x, concept = rows(12, 0, 0, 1), ics.Concept(rows(40, 1, 0), edit={0: 0.0})
    model = linear([14.0, 14.0] + [0.0] * 38, -4)
    widget = ics.explore(model, x, {"first": concept}, negatives=rows(60, 2), target=1, **FEW)
    row = widget.result.summary.loc["first"]
    assert row.effect < 0.005 and row.ics > 0.3
    assert "other cues may be enough without it" in row.reading
    assert f"log-odds of class 1 is {14 * x[:, 0].mean():+.2f}." in effect_sentences(widget, "first")


def test_explainers_and_results_with_effects_are_saved_whole(tmp_path):
    table = ics.Annotations(ITEMS, TABLE, LABELS)
    concepts = {
        **table,
        "set": ics.Edit({0: 0}),
        "own": ics.Concept(ITEMS[:20], ITEMS[20:40]),
        "code": ics.Edit(no_red),
    }
    explainer = ics.ConceptExplainer(linear(), concepts, **FEW)
    result = explainer.explain(torch.cat([X, ITEMS[:9]]), target=1)
    with pytest.warns(UserWarning, match="'code' was saved without its edit"):
        explainer.save(tmp_path / "e")
    result.save(tmp_path / "r")
    pd.testing.assert_frame_equal(ics.load(tmp_path / "r").summary, result.summary)
    again = ics.ConceptExplainer.load(tmp_path / "e", linear()).explain(torch.cat([X, ITEMS[:9]]), target=1)
    same = result.summary.index[:-1], ["effect", "effect_low", "effect_high", "evidence", "ics"]
    pd.testing.assert_frame_equal(again.summary.loc[same], result.summary.loc[same])
    assert np.isnan(again.summary.effect["code"]) and any("without its edit" in note for note in again.notes)


def test_plots_take_axes_and_choose_their_rows(annotated):
    result = annotated.explain(X, target=1)

    def drawn(axes):
        return [label.get_text() for label in axes.get_yticklabels()]

    scores, effects = result.plot().axes
    assert [bar.get_width() for bar in effects.patches] == pytest.approx(list(result.summary.effect))
    assert [bar.get_width() for bar in scores.patches[3:]] == pytest.approx(list(result.summary.ics))
    assert "softmax probability" in scores.get_xlabel() and "softmax probability" in effects.get_xlabel()
    for options, expected in (
        ({}, ["used", "idle", "against"]),
        ({"sort": True}, ["used", "against", "idle"]),
        ({"top": 2, "sort": "name"}, ["against", "used"]),
        ({"top": 1, "score": "ics"}, [result.summary.ics.abs().idxmax()]),
    ):
        figure = Figure()
        assert result.plot(ax=figure.subplots(), **options) is figure
        assert drawn(figure.axes[0]) == expected
    assert len(result.plot(3, ax=Figure().subplots(1, 2)).axes) == 2
    layers = annotated.explain_layers(X, target=1)
    assert layers.plot(top=1, ax=Figure().subplots()).axes[0].get_title() == result.summary.ics.abs().idxmax()
    with pytest.raises(ValueError, match="sort='size' is not known"):
        result.plot(sort="size")


@pytest.mark.parametrize(("weight", "bias"), [(10.0, -5.0), (13.0, -3.0), (17.0, -5.0), (40.0, -20.0), (-40.0, 15.0)])
def test_a_shortcut_that_makes_the_model_certain_keeps_its_effect(weight, bias):
    model, x = linear([weight, 0, 0, 0, 0.3, 0], bias), X[HAS.used.to_numpy(bool)]
    annotations = ics.Annotations(ITEMS[:120], TABLE[:120], LABELS[:120])
    summary = ics.ConceptExplainer(model, annotations, **FEW).explain(x, target=1).summary
    expected = (model(x).sigmoid() - model(x - torch.eye(6)[0]).sigmoid()).mean().item()
    assert summary.effect["used"] == pytest.approx(expected, abs=0.03)
    assert summary.effect_high["used"] - summary.effect_low["used"] < 0.1
    assert summary.effect[["idle", "against"]].abs().max() < 0.01


def test_a_label_that_results_from_the_concept_gets_a_note():
    price = linear()(ITEMS)[:, 0].detach()
    explainer = ics.ConceptExplainer(
        linear(), ics.Annotations(ITEMS, TABLE, list(map(str, price.tolist()))), output="raw", **FEW
    )
    result = explainer.explain(X)
    assert result.summary.effect.notna().all()
    assert any("Holding the label fixed" in note and "'used'" in note for note in result.notes)


def test_a_table_with_few_different_rows_still_gives_a_tight_interval():
    x, model = torch.tensor(TABLE.to_numpy()).float(), linear(WEIGHTS[:3])
    with pytest.warns(UserWarning, match="fitted on only"):
        explainer = ics.ConceptExplainer(model, ics.Annotations(x, TABLE), output="raw", **FEW)
    row = explainer.explain(x[x[:, 0] == 1]).summary.loc["used"]
    assert [row.effect_low, row.effect_high] == pytest.approx([2, 2], abs=1e-4)


def test_annotations_that_are_added_later_bring_the_baseline(annotated):
    explainer = ics.ConceptExplainer(linear(), {"set": ics.Edit({0: 0})}, **FEW)
    explainer.add_concept("used", ics.Annotations(ITEMS, TABLE, LABELS)["used"])
    later, first = (one.explain(X, target=1).summary.loc["used", ["ics", "effect"]] for one in (explainer, annotated))
    assert list(later) == pytest.approx(list(first))


def test_a_concept_that_is_hard_to_read_counts_fully_in_examples_that_all_have_it():
    def blurred(n, seed):
        x, table, labels = world(n, seed)
        x[:, 0] += 1.4 * kit.noise(n, seed, shape=(1,))[:, 0]
        return x, table, labels

    (x, has, labels), model = blurred(600, 1), linear([0.5, *WEIGHTS[1:]])
    items, table, item_labels = blurred(600, 0)
    explainer = ics.ConceptExplainer(model, ics.Annotations(items, table, item_labels), **FEW)

    def probabilities_and_effects(examples):
        result = explainer.explain(examples, target=1)
        return result.examples.probability.to_numpy(), kit.local(result, "used", "effect")

    # An annotated item has the concept for certain, so its effect shows the whole shift in the log-odds.
    probability, effect = probabilities_and_effects(items[table.used.to_numpy(bool)][:5])
    shift = np.median(logit(probability) - logit(probability - effect))
    for chosen, share in ((has.used == 1, 1), (has.used == 0, 0), (pd.Series(labels == 1), 0.5)):
        probability, effect = probabilities_and_effects(x[chosen.to_numpy()])
        chances = effect / (probability - expit(logit(probability) - shift))
        assert chances.mean() == pytest.approx(share, abs=0.15)
