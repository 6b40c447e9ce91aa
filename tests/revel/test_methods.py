import itertools
import math

import numpy as np
import pytest
import shap
from lime.lime_image import LimeImageExplainer
from lime.lime_text import LimeTextExplainer

import icswidget as ics
from icswidget import revel
from tests import kit


def curved_game(features):
    rng = np.random.default_rng(1)
    first, second = rng.normal(size=(features, 6)), rng.normal(size=(6, 3))
    second -= second.mean(1, keepdims=True)
    return lambda z: np.tanh(z @ first / 2) @ second


def brute_force_shapley(f, features):
    values = np.zeros((features, 3))
    for mask in map(np.array, itertools.product((0, 1), repeat=features)):
        for i in np.flatnonzero(mask == 0):
            values[i] += (f(mask + np.eye(features)[i]) - f(mask)) / (features * math.comb(features - 1, mask.sum()))
    return values


def weights(f, features, method, **options):
    return kit.on_masks(f, features, {"m": method}, **{"repeats": 1, **options}).explanation(0, "m").weights


@pytest.mark.parametrize(
    ("method", "tolerance"),
    [
        (revel.Shap(), 1e-9),
        (revel.LeverageShap(), 1e-9),
        (revel.RevelShap(), 1e-9),
        (revel.RevelShap(local=True), 1e-9),
        (revel.Lime(), 0.1),
        (revel.RevelLime(), 0.1),
    ],
)
def test_a_linear_models_weights_are_recovered(method, tolerance):
    f, truth = kit.linear_game(64)
    assert np.linalg.norm(weights(f, 64, method, evaluations=800) - truth) < tolerance * np.linalg.norm(truth)


@pytest.mark.parametrize("features", [2, 5, 10])
@pytest.mark.parametrize("method", [revel.Shap(), revel.LeverageShap(), revel.RevelShap()])
def test_a_full_budget_gives_the_shapley_values(method, features):
    f = curved_game(features)
    kit.assert_near(weights(f, features, method, evaluations=2**features), brute_force_shapley(f, features), 1e-9)


def test_revel_shaps_error_falls_as_the_budget_grows():
    f = curved_game(10)
    truth = brute_force_shapley(f, 10)
    results = [kit.on_masks(f, 10, {"m": revel.RevelShap()}, evaluations=n, repeats=10) for n in (50, 200, 800)]
    errors = [np.mean([np.linalg.norm(r.explanation(0, "m", k).weights - truth) for k in range(10)]) for r in results]
    assert errors[0] > 1.5 * errors[1] > 1.5**2 * errors[2]


def game_of_terms(features, seed=0):
    """A sum of products of up to four features. Each feature's Shapley value is an equal share of its products."""
    rng = np.random.default_rng(seed)
    members = rng.permuted(np.arange(features) < rng.integers(1, 5, (2 * features, 1)), axis=1)
    worth = rng.normal(size=(len(members), 3))
    worth -= worth.mean(1, keepdims=True)
    return (lambda z: ((1 - z) @ members.T == 0) @ worth), (members.T / members.sum(1)) @ worth


def mean_error(method, f, truth, evaluations, seeds=20):
    found = [method.explain(f, len(truth), evaluations, seed)[0] for seed in range(seeds)]
    return np.linalg.norm(found - truth, axis=(1, 2)).mean() / np.linalg.norm(truth)


@pytest.mark.parametrize("features", [10, 14, 33, 64])
def test_leverage_shap_has_at_most_four_fifths_of_shaps_error(features):
    curved = curved_game(features)
    f, truth = (curved, brute_force_shapley(curved, 10)) if features == 10 else game_of_terms(features)
    ours, theirs = (mean_error(method, f, truth, 6 * features) for method in (revel.LeverageShap(), revel.Shap()))
    assert 0 < ours <= 0.8 * theirs


@pytest.mark.parametrize(("features", "evaluations"), [(1, 5), (7, 43), (8, 200), (12, 3000), (20, 120), (70, 75)])
def test_leverage_shap_draws_distinct_pairs_evenly_over_the_sizes(features, evaluations):
    asked = []
    revel.LeverageShap().explain(lambda z: asked.append(z) or np.zeros((len(z), 2)), features, evaluations, 0)
    masks = asked[0][2:].astype(int)
    assert len(masks) == len(set(map(tuple, masks))) == min(evaluations // 2 * 2, 2**features - 2)
    assert set(map(tuple, masks)) == set(map(tuple, 1 - masks))
    counts = np.bincount(masks.sum(1), minlength=features)
    assert all(counts[k] == math.comb(features, k) or counts[k] >= counts.max() - 2 for k in range(1, features))


def test_shap_equals_a_direct_call():
    f = curved_game(14)
    result = kit.on_masks(f, 14, [revel.Shap()], evaluations=150, repeats=2, seed=7)
    assert result.explanation(0, "SHAP").seed == 7
    for ours in (result.explanation(0, revel.Shap(), repeat) for repeat in range(2)):
        np.random.seed(ours.seed)
        direct = shap.KernelExplainer(f, np.zeros((1, 14)))
        kit.assert_near(ours.weights, direct.shap_values(np.ones(14), nsamples=150, l1_reg=False, silent=True), 1e-9)
        kit.assert_near(ours.intercept + 1, direct.expected_value + 1, 1e-9)


def assert_equals_lime(ours, direct):
    for label in range(3):
        kit.assert_near(ours.weights[:, label], [weight for _, weight in sorted(direct.local_exp[label])], 1e-9)
        assert ours.intercept[label] == pytest.approx(direct.intercept[label])


def test_lime_equals_a_direct_call():
    f = curved_game(14)
    direct = LimeImageExplainer(feature_selection="none", random_state=7).explain_instance(
        np.ones((1, 14, 3)),
        lambda pictures: f(pictures[:, 0, :, 0]),
        labels=range(3),
        top_labels=None,
        hide_color=0,
        num_samples=150,
        segmentation_fn=lambda _: np.arange(14)[None],
        random_seed=7,
    )
    assert_equals_lime(kit.on_masks(f, 14, [revel.Lime()], evaluations=150, seed=7).explanation(0, "LIME"), direct)


def test_lime_on_words_equals_its_text_explainer():
    f, words = curved_game(6), ["one", "two", "three", "four", "five", "six"]

    def model(texts):
        return f(np.array([[word in text.split() for word in words] for text in texts]))

    text = " ".join(words)
    direct = LimeTextExplainer(bow=False, feature_selection="none", random_state=3).explain_instance(
        text, model, range(3), num_samples=50
    )
    result = revel.evaluate(model, ics.Texts([text]), [revel.Lime()], evaluations=50, seed=3, progress=False)
    assert_equals_lime(result.explanation(0, "LIME"), direct)


def test_the_revel_samplers_follow_their_distributions():
    def removed(method):
        asked = []
        method.explain(lambda z: asked.append(z) or np.zeros((len(z), 2)), 20, 20_000, 0)
        return np.bincount(20 - asked[0][-20_000:].sum(1).astype(int), minlength=21) / 20_000

    k = np.arange(21)
    assert removed(revel.RevelLime(4))[:20] == pytest.approx(np.exp(-k[:20] / 4) - np.exp(-(k[:20] + 1) / 4), abs=0.01)
    for method, most in ((revel.RevelShap(), 19), (revel.RevelShap(local=True), 10)):
        odds = np.where((k >= 1) & (k <= most), 1 / np.maximum(1, k * (20 - k)), 0)
        assert removed(method) == pytest.approx(odds / odds.sum(), abs=0.01)


class Occlusion:
    def explain(self, f, features, evaluations, seed):
        whole = f(np.ones(features))[0]
        drops = whole - f(1 - np.eye(features))
        return drops, whole - drops.sum(0)


def test_a_method_of_ones_own():
    scores = kit.on_masks(curved_game(7), 7, [Occlusion()]).summary.loc["Occlusion"]
    assert scores[["local_concordance", "local_fidelity", "robustness"]].tolist() == pytest.approx([1, 1, 1])
    broken = type("Broken", (), {"explain": lambda *_: (np.zeros(3), 0)})()
    with pytest.raises(ValueError, match=r"'Broken' must return finite weights \(7, 3\)"):
        kit.on_masks(curved_game(7), 7, [broken])
