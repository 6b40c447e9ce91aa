import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shap
from scipy.special import log_softmax, logsumexp, softmax
from sklearn.linear_model import LogisticRegression

import icswidget as ics
from icswidget import revel
from icswidget.comparing.explanations import removal_effects
from icswidget.data.display import cell
from icswidget.widgets.revel.protocol import RevelState
from tests import kit, nets
from tests.revel.rivals import Noisy, contradicting, copies, on_network
from tests.revel.test_evaluation import TABLE, table_model
from tests.revel.test_methods import curved_game
from tests.widgets.front import ask, conforms, state_of

QUIET = {"repeats": 2, "progress": False}
ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 4)) * [1, 2, 3, 4], columns=["w", "x", "y", "z"])
WORTH = {"good": 2.0, "bad": -3.0, "film": 0.5}


def reader(texts):
    return np.array([sum(WORTH.get(word, 0) for word in text.split()) for text in texts])


def on_texts(*texts, run=revel.evaluate, **options):
    return run(reader, ics.Texts(texts), output="logits", **QUIET, **options)


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_linear_models_attributions_are_its_weights_times_the_values(classes, center):
    labels = pd.qcut(ROWS.w + ROWS.x - ROWS.z, classes, labels=list("abc")[:classes]).astype(str)
    model, rows = LogisticRegression().fit(ROWS, labels), ROWS[:7]
    result = revel.evaluate(model, rows, background=ROWS, center=center, **QUIET)
    weights = [-model.coef_[0], model.coef_[0]] if classes == 2 else model.coef_ - model.coef_.mean(0)
    for target, name in enumerate(model.classes_):
        found = result.attributions("SHAP", name)
        kit.assert_near(found, ((rows - ROWS.mean()) * weights[target]).to_numpy(), 1e-9)
        assert (list(found), found.columns.name) == (
            list(ROWS),
            f"log-odds of {name}" if classes == 2 else f"score for {name} (centred logit)",
        )
    default = "b" if classes == 2 else pd.Series(model.predict(rows)).mode()[0]
    found, importance = result.attributions(revel.Shap()), result.importance("shap")
    pd.testing.assert_frame_equal(found, result.attributions("SHAP", default))
    assert importance.to_dict() == pytest.approx(found.abs().mean().to_dict())
    assert importance.is_monotonic_decreasing
    assert [bar.get_width() for bar in importance.plot().axes[0].patches] == importance.tolist()
    dots = importance.plot().axes[1].collections[0]
    assert dots.get_offsets()[:, 0].tolist() == found[importance.index[0]].tolist()
    assert dots.get_array().argmax() == rows[importance.index[0]].argmax()


def test_shaps_own_plots_take_a_table_with_categories():
    model = table_model(LogisticRegression())
    explained = revel.evaluate(model, TABLE[:8], background=TABLE, **QUIET).to_shap("SHAP")
    kit.assert_near(explained.base_values + explained.values.sum(1), model.decision_function(TABLE[:8]), 1e-9)
    assert explained.feature_names == list(TABLE)
    assert explained.data[:, [0, 1, 3]].tolist() == TABLE[:8][["age", "town", "spare"]].to_numpy().tolist()
    for plot, part in (
        (shap.plots.bar, explained),
        (shap.plots.beeswarm, explained),
        (shap.plots.waterfall, explained[1]),
        (shap.plots.scatter, explained[:, "age"]),
    ):
        plot(part, show=False)
        labels = [text.get_text() for axes in plt.gcf().axes for text in [*axes.get_yticklabels(), axes.xaxis.label]]
        plt.close("all")
        assert any("age" in label for label in labels)


def test_words_are_columns_and_a_repeated_word_is_summed():
    result = on_texts("good good film", "a bad film indeed")
    expected = [[4, 0.5, np.nan, np.nan, np.nan], [np.nan, 0.5, 0, -3, 0]]
    np.testing.assert_allclose(result.attributions("SHAP"), expected, atol=1e-9)
    assert list(result.attributions("SHAP")) == ["good", "film", "a", "bad", "indeed"]
    assert result.importance("SHAP").iloc[:3].to_dict() == pytest.approx({"good": 4, "bad": 3, "film": 0.5})
    explained = result.to_shap("SHAP")
    assert explained[0].values == pytest.approx([2, 2, 0.5])
    assert "indeed" in shap.plots.text(explained, display=False)


@pytest.mark.parametrize(
    ("model", "shape", "cells", "name"),
    [
        (kit.skip, (3, 8, 8), np.s_[:, 4:, :4], "row 2, column 1"),
        (lambda: nets.convolving(1, 2), (2, 32), np.s_[:, 16:], "time 16 to 32"),
        (lambda: nets.convolving(3, 1), (1, 4, 6, 6), np.s_[:, 2:, :3, 3:], "layer 2, row 1, column 2"),
    ],
)
def test_regions_are_named_by_their_place(model, shape, cells, name):
    x = 0 * kit.noise(1, 0, shape=shape)
    x[0][cells] = 1
    result = revel.evaluate(model(), x, [revel.Shap()], features=revel.Grid(2), fill=0, evaluations=256, **QUIET)
    importance = result.importance("SHAP")
    assert importance.index[importance > 1e-5 * importance.max()].tolist() == [name]


def test_columns_that_print_alike_stay_apart_and_a_missing_number_is_nan():
    row = pd.DataFrame({5: [2.0], "5": [3.0], "n": pd.array([None], dtype="Float64")})
    result = revel.evaluate(lambda t: (t[5] - t["5"]).to_numpy(), row, fill=0, output="logits", **QUIET)
    assert result.attributions("SHAP").iloc[0].to_dict() == pytest.approx({"5": 2, "5 (2)": -3, "n": 0})
    np.testing.assert_array_equal(result.to_shap("SHAP").data, [[2, 3, np.nan]])


def test_a_pair_of_texts_goes_to_shap_word_by_word():
    pairs = ics.Texts([("good film", "bad film")])
    result = revel.evaluate(lambda items: reader(map(" ".join, items)), pairs, output="logits", **QUIET)
    assert result.attributions("SHAP")["second text: bad"].iat[0] == pytest.approx(-3)
    assert "film" in shap.plots.text(result.to_shap("SHAP"), display=False)


def test_the_one_label_of_a_multi_label_result_takes_no_index():
    f, _ = kit.linear_game(4)
    result = kit.on_masks(f, 4, output="multilabel", target=0)
    kit.assert_near(result.attributions("SHAP").iloc[0], f(np.eye(4))[:, 0], 1e-9)
    with pytest.raises(ValueError, match="“label 0”, so leave target= out"):
        result.attributions("SHAP", target=0)


def test_what_has_no_attributions_is_refused():
    result = revel.evaluate(kit.skip(), kit.EXAMPLES[:2], features=revel.Superpixels(4), **QUIET)
    for call, message in (
        (lambda: result.attributions("SHAPP"), "no method 'SHAPP'.*'SHAP'"),
        (lambda: result.to_shap("SHAP", 7), "7"),
        (lambda: result.attributions("SHAP", evaluations=9), "a sweep"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    ("value", "text"), [(172495.91, "172,495.91"), (2020.0, "2020"), (-1e6, "-1,000,000"), (0.1234567, "0.12346")]
)
def test_a_value_is_shown_in_full(value, text):
    assert cell(value) == text


@pytest.mark.parametrize("size", [1, 300])
def test_removal_effects_are_changes_in_log_odds(size):
    rng = np.random.default_rng(0)
    weights, intercept = size * rng.normal(size=(6, 4)), rng.normal(size=4)

    def log_odds(logits):
        return np.array([log_softmax(logits)[c] - logsumexp(np.delete(log_softmax(logits), c)) for c in range(4)])

    whole = weights.sum(0) + intercept
    kit.assert_near(removal_effects(weights, intercept), [log_odds(whole) - log_odds(whole - w) for w in weights], 1e-9)


def test_every_maps_sign_is_that_of_the_models_probability_on_a_linear_model():
    f, _ = kit.linear_game(8, classes=4)
    widget = ics.compare(lambda z: 8 * f(z), np.ones((1, 8)), [revel.Shap()], fill=0, output="logits", **QUIET)
    falls = softmax(8 * f(np.ones(8))) - softmax(8 * f(1 - np.eye(8)), axis=1)
    for target in range(4):
        maps = ask(widget, "heat", of=f"0:{target}")["value"]
        assert (np.sign(maps["heat"][0]) == np.sign(falls[:, target])).all()
        (line, *_) = ask(widget, "whatif", example=0, off=[3], target=target)["value"]
        assert line["before"][1] - line["methods"][0] == pytest.approx(falls[3, target], abs=1e-5)
    assert (np.sign(widget.result.explanation(0, "SHAP").importance) != np.sign(falls)).any()


def test_a_contradiction_is_found_placed_and_explained():
    widget = contradicting()
    (row,) = widget.result.agreement.itertuples()
    lime, shapley = (widget.result.attributions(method).iloc[0] for method in ("LIME", "SHAP"))
    assert lime["b"] < 0 < shapley["b"]
    assert (row.method_a, row.method_b, row.opposed_features, row.beyond_noise) == ("LIME", "SHAP", ("b",), 1)
    assert row.similarity == pytest.approx(lime @ shapley / np.linalg.norm(lime) / np.linalg.norm(shapley))
    sentence = widget._state["explained"]["maps"]["contradiction"]
    assert "contradict each other on “b”" in sentence
    assert "LIME describes the neighbourhood of the whole input, and SHAP the way from nothing to it" in sentence


def test_opposite_signs_from_noise_are_told_apart():
    agreement = on_network(copies(Noisy(revel.LeverageShap(), 3)), 12, 0).agreement
    assert agreement.opposed.sum() > 20 > 10 * agreement.beyond_noise.sum()


@pytest.mark.parametrize("evaluations", [None, [None, 200], [100, None]])
def test_a_sweep_over_texts_of_different_lengths_pairs_all_examples(evaluations):
    texts = [" ".join(["good", "bad", "film", *"abcdefghijklmnopqrst"[:n]]) for n in (2, 15, 17, 20)]
    swept = on_texts(*texts, run=revel.sweep, evaluations=evaluations)
    assert swept.cost.evaluations.nunique() >= 4
    labels = [budget or "auto" for budget in evaluations or [None]]
    assert swept.summary.index.tolist() == [("Words()", n, method) for n in labels for method in ("LIME", "SHAP")]
    tests = swept.tests.query("metric == 'robustness'")
    assert tests.examples.tolist() == [4] * len(labels) and tests.p_value.notna().all()
    single = on_texts(*texts)
    pd.testing.assert_frame_equal(swept.summary.xs("auto", level=1).droplevel(0), single.summary)
    pd.testing.assert_frame_equal(swept.attributions("LIME", evaluations="auto"), single.attributions("LIME"))
    assert len(swept.agreement) == 4 * len(labels)


def test_a_sweep_opens_in_the_widget_and_each_setting_equals_its_single_run():
    f, rows = curved_game(8), np.ones((2, 8))
    options = {"fill": 0, "output": "logits", **QUIET}
    widget = ics.RevelWidget(swept := revel.sweep(f, rows, evaluations=[40, 256], **options))
    assert "give a robustness of 0.9" in swept.advice and widget._state["sweep"]["shown"] == "1"
    ask(widget, "show", name="0")
    single = ics.RevelWidget(revel.evaluate(f, rows, evaluations=40, **options))
    assert state_of(widget)["explained"] | {"advice": None} == state_of(single)["explained"] | {"advice": None}
    assert ask(widget, "overall", of=1)["value"] == ask(single, "overall", of=1)["value"]
    assert widget.result is swept and conforms(widget._state, RevelState)
    with pytest.raises(TypeError, match=r"run revel\.sweep"):
        ics.compare(f, rows, evaluations=[40, 256])
