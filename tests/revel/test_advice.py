import pickle
import re
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from icswidget import revel
from icswidget.api.revel_result import comparison_of
from icswidget.comparing.decision import decide
from icswidget.comparing.metrics import METRICS
from icswidget.comparing.metrics.revel import FIDELITY, ROBUSTNESS, robustness
from icswidget.comparing.rules import ComparisonRules
from icswidget.comparing.uncertainty import Measurements
from icswidget.report.comparison import decision_sentences
from tests import kit
from tests.revel.rivals import Misplaced, Noisy, Reseeded, copies, on_network
from tests.revel.test_methods import Occlusion, curved_game

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def part(measured, methods, examples):
    arrays = measured.means, measured.null_means, measured.variances, measured.freedom, measured.warned
    labels = [measured.methods[row] for row in methods]
    parts = [array[np.ix_(methods, examples)] for array in arrays]
    return Measurements(
        measured.rules,
        labels,
        examples,
        measured.metrics,
        *parts,
        measured.similarity[np.ix_(methods, examples, methods)],
    )


@pytest.mark.slow
def test_a_method_is_rarely_preferred_to_a_copy_of_itself():
    """For speed, the 200 comparisons are the ten pairs among five copies, on each of 20 networks."""
    preferences = dict.fromkeys((1, 5, 12), 0)
    for seed in range(20):
        five = {str(offset): Reseeded(revel.RevelShap(), offset) for offset in range(5)}
        measured = comparison_of(on_network(five, 12, seed, features=8, evaluations=40)).measurements
        for n in preferences:
            decisions = [decide(part(measured, pair, list(range(n))), 40, 1.0) for pair in combinations(range(5), 2)]
            assert all(decision.preferred for decision in decisions)
            preferences[n] += sum(len(decision.preferred) == 1 for decision in decisions)
    assert max(preferences.values()) <= 18


@pytest.mark.parametrize("examples", [1, 2, 9, 12])
def test_two_copies_tie_and_a_noisy_method_loses(examples):
    result = on_network({**copies(revel.Shap()), "noisy": Noisy(revel.Shap(), 1)}, examples, 0, evaluations=120)
    gap = result.summary.robustness["one"] - result.summary.robustness["noisy"]
    assert result.preferred == ("one", "other")
    assert result.advice.startswith("one and other are tied here. ")
    assert f"noisy loses to one on robustness (by {gap:.3f})" in result.advice
    assert not re.search("concordance|conciseness", result.advice)


def test_a_steady_method_that_ignores_the_model_loses_even_where_fidelity_is_high():
    f, _ = kit.linear_game(10)
    result = kit.on_masks(lambda z: f(z) + np.array([5, 0, 0]), 10, [Noisy(revel.Shap(), 0.3), Misplaced()])
    lead = result.summary.loc["Misplaced"] - result.summary.loc["Noisy"]
    assert lead.robustness > -lead.local_fidelity
    assert result.preferred == ("Noisy",)
    assert "Misplaced loses, as it follows the model far less" in result.advice


def test_one_examples_intervals_come_from_its_repeats():
    result = on_network([revel.Lime()], 1, 0, repeats=6)
    row, fidelity = result.summary.loc["LIME"], result.scores.local_fidelity
    expected = stats.ttest_1samp(fidelity, 0).confidence_interval()
    assert (row.local_fidelity_low, row.local_fidelity_high) == pytest.approx(tuple(expected))
    maps = [result.explanation(0, "LIME", repeat).importance for repeat in range(6)]
    pseudo = [6 * row.robustness - 5 * robustness(maps[:k] + maps[k + 1 :], 2) for k in range(6)]
    assert row.robustness - row.robustness_low == pytest.approx(stats.t.ppf(0.975, 5) * stats.sem(pseudo))


@pytest.mark.slow
def test_the_interval_of_robustness_holds_its_long_run_value():
    truth = on_network([revel.RevelShap()], 1, 0, repeats=400).summary.robustness.iat[0]
    rows = [on_network({"m": Reseeded(revel.RevelShap(), k)}, 1, 0).summary.loc["m"] for k in range(60)]
    assert sum(row.robustness_low <= truth <= row.robustness_high for row in rows) >= 51
    assert np.mean([row.robustness - row.robustness_low for row in rows]) < 4 * np.std([r.robustness for r in rows])


def made_up(scores, variance=1e-8, warned=()):
    """`scores` holds each method's fidelity and robustness, for each example. Every shuffle scores 0.1."""
    values = np.array(list(scores.values()), dtype=float).reshape(len(scores), -1, 2)
    means = np.full((*values.shape[:2], len(METRICS)), 0.9)
    means[..., [METRICS.index(FIDELITY), METRICS.index(ROBUSTNESS)]] = values
    flags = np.array([np.full((values.shape[1], 5), label in warned) for label in scores])
    rest = (np.full(means.shape, value) for value in (0.1, variance, 4))
    rules = ComparisonRules(voters=[metric.key for metric in METRICS if metric.votes])
    examples = list(range(values.shape[1]))
    measured = Measurements(rules, list(scores), examples, METRICS, means, *rest, flags, flags + 1)
    decision = decide(measured, 100, np.nanmax(values[..., 1]))
    return decision.preferred, " ".join(decision_sentences(decision, rules))


@pytest.mark.parametrize(
    ("scores", "options", "preferred", "words"),
    [
        ({"a": [0.9, 0.985], "b": [0.911, 0.8]}, {}, "a", "(by 0.185), though it leads on fidelity (by 0.011)"),
        ({"a": [0.9, 0.95], "b": [0.95, 0.9]}, {}, "ab", "robustness (by 0.050) and b on fidelity (by 0.050)"),
        ({"a": [0.9, 0.95], "b": [0.905, 0.955]}, {}, "ab", "within 0.01 of each other"),
        ({"a": [0.9, 0.96], "b": [0.95, 0.88]}, {"variance": 6e-5}, "ab", "0.030 in the sum of those leads is real"),
        ({"a": [0.9, np.nan], "b": [0.9, 0.95]}, {}, "ab", "Neither leads clearly"),
        ({"a": [0.9, 0.9], "b": [0.93, 0.9]}, {"variance": 2e-4}, "ab", "0.030 in fidelity is real, repeats=24 (2,400"),
        ({"a": [[0.9, 0.9]] * 4, "b": [[0.8, 0.9], [1, 0.9]] * 1 + [[1, 0.9]] * 2}, {}, "ab", "about 41 examples"),
        ({"a": [0.9, 0.99], "b": [0.9, 0.9]}, {"warned": "a"}, "b", "a loses, as it has a warning"),
        ({"a": [0.9, 0.99], "b": [0.9, 0.9]}, {"warned": "ab"}, "", "Trust no method here. a has a warning"),
        ({"a": [0.9, 0.6], "b": [0.9, 0.4]}, {}, "a", "0.60 at best: try evaluations=600"),
    ],
)
def test_votes_count_by_their_size(scores, options, preferred, words):
    found, advice = made_up(scores, **options)
    assert found == tuple(preferred)
    assert words in advice


class Flat:
    def explain(self, f, features, evaluations, seed):
        weights, intercept = Occlusion().explain(f, features, evaluations, seed)
        return np.tile(weights.mean(0), (features, 1)), intercept


def test_a_method_that_equals_its_shuffle_is_never_preferred():
    assert on_network([Flat(), revel.Lime()], 3, 0).preferred == ("LIME",)
    alone = on_network([Flat()], 3, 0)
    assert alone.preferred == ()
    assert alone.advice == "Trust no method here. Flat is not clearly better than its own weights shuffled."


@pytest.mark.parametrize("offset", [0, 9])
def test_one_repeat_of_one_example_decides_nothing(offset):
    f = curved_game(8)
    result = kit.on_masks(lambda z: f(z) + np.array([offset, 0, 0]), 8, [revel.Shap(), revel.Lime()], repeats=1)
    assert result.preferred == ("SHAP", "LIME")
    assert "try repeats=5" in result.advice
    assert result.summary.filter(like="_low").isna().all(axis=None)


def test_exact_shapley_values_do_not_stray_where_the_model_is_saturated():
    result = kit.on_masks(lambda z: 9 * np.tanh(z @ [3, 1.5, 0.5]) - 2, 3)
    shortfalls = 1 - result.summary.local_fidelity
    assert 3 * shortfalls["LIME"] < shortfalls["SHAP"] and result.agreement.similarity.iat[0] > 0.5
    assert "follows the model far less" not in result.advice


def test_a_result_can_be_pickled_after_it_has_given_advice():
    result = on_network(None, 1, 0)
    assert result.advice == pickle.loads(pickle.dumps(result)).advice
