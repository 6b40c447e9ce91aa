import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import softmax
from sklearn.metrics import f1_score

from icswidget import revel
from icswidget.comparing.metrics import leaf
from icswidget.comparing.metrics import revel as metrics
from icswidget.comparing.metrics.base import MissingReason
from tests import kit
from tests.revel.test_methods import curved_game

NORMS = [1, 2, math.inf]
WEIGHTS = arrays(float, (4, 3), elements=st.floats(-60, 60, allow_subnormal=False))


def test_importance_uses_the_derivative_of_the_probabilities():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(5, 3)), rng.normal(size=3)
    slopes = torch.func.jacrev(lambda z: (z @ torch.tensor(a) + torch.tensor(b)).softmax(0))(torch.ones(5).double()).T
    explanation = revel.Explanation(a, b)
    kit.assert_near(explanation.importance, np.sign(a) * np.sqrt(np.abs(a * slopes.numpy())), 1e-12)
    assert explanation.absolute_importance.max() == 1


def test_importance_keeps_its_digits_on_a_confident_model():
    importance = revel.Explanation(np.array([[-1.0, 1.0]]), np.array([-30.0, 30.0])).importance
    assert importance[0] / math.sqrt(2 * math.exp(-62)) == pytest.approx([-1, 1])


@pytest.mark.parametrize("norm", NORMS)
def test_each_metric_against_plain_loops(norm):
    f = curved_game(8)
    result = kit.on_masks(f, 8, [revel.Lime()], evaluations=60, repeats=3, norm=norm, leaf_k=3, seed=2)
    size = lambda x: np.linalg.norm(np.ravel(x), norm)  # noqa: E731
    explanations, c = [result.explanation(0, "LIME", k) for k in range(3)], f(np.ones(8)).argmax()
    likeness = [
        (x * y).sum() / np.linalg.norm(x) / np.linalg.norm(y) * (1 - abs(size(x) - size(y)) / max(size(x), size(y)))
        for i, x in enumerate(g.importance for g in explanations)
        for y in (g.importance for g in explanations[:i])
    ]
    for g, row in zip(explanations, result.scores.itertuples(), strict=True):

        def agree(z, g=g):
            return 1 - size(softmax(f(z)) - softmax(z @ g.weights + g.intercept)) / {1: 2, 2: 2**0.5, math.inf: 1}[norm]

        z = np.ones(8)
        for i in sorted(range(8), key=lambda i, g=g: -g.importance[i, c]):
            z[i] = 0
            if (z @ g.weights + g.intercept).argmax() != c:
                break
        rows = [size(row) for row in g.importance]
        assert row.local_concordance == pytest.approx(agree(np.ones(8)))
        assert row.local_fidelity == pytest.approx(np.mean([agree(1 - removed) for removed in np.eye(8)]))
        assert row.prescriptivity == pytest.approx(agree(z))
        assert row.conciseness == pytest.approx((8 - sum(rows) / max(rows)) / 7)
        assert row.robustness == pytest.approx(np.mean(likeness))
        assert row.leaf_concordance == pytest.approx(1 - abs(softmax(f(np.ones(8)))[c] - softmax(g(np.ones(8)))[c]))


def test_leafs_metrics():
    model, guess = np.random.default_rng(0).normal(size=(2, 40, 3))
    assert leaf.leaf_fidelity(model, guess, 1) == pytest.approx(f1_score(model.argmax(1) == 1, guess.argmax(1) == 1))
    assert leaf.leaf_reiteration([np.array([[3], [-2], [1]]), np.array([[3], [1], [2]])], 0, 2) == pytest.approx(1 / 3)
    assert leaf.leaf_prescriptivity(np.log([0.4, 0.6]), 0) == pytest.approx(0.8)
    g = revel.Explanation(np.array([[1.0, 0], [3, 0], [2, 0]]), np.array([-2.0, 0]))
    assert leaf.leaf_boundary(g.weights, g.intercept, g.importance, 0, 2).tolist() == [True, False, False]
    assert leaf.leaf_boundary(g.weights, g.intercept, g.importance, 0, 1) is MissingReason.STAYS_ABOVE_HALF


@pytest.mark.parametrize("norm", NORMS)
def test_extremes(norm):
    x = np.arange(1.0, 7).reshape(3, 2)
    assert metrics.agreement(np.array([99.0, 0]), np.array([0, 99.0]), norm) == pytest.approx(0)
    assert metrics.agreement(x, x + 5, norm) == pytest.approx(1)
    assert [metrics.conciseness(i, norm) for i in (np.ones((3, 2)), x * [[1], [0], [0]])] == [0, 1]
    assert [metrics.robustness([x, y], norm) for y in (x, -x, 2 * x)] == pytest.approx([1, -1, 0.5])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(WEIGHTS, WEIGHTS, st.sampled_from(NORMS))
def test_metrics_stay_in_range_or_say_why_not(a, b, norm):
    x, y = (revel.Explanation(weights, np.zeros(3)).importance for weights in (a, b))
    assert 0 <= metrics.agreement(a, b, norm) <= 1
    for score, lowest in ((metrics.conciseness(x, norm), 0), (metrics.robustness([x, y], norm), -1)):
        assert score is MissingReason.NO_WEIGHTS or lowest <= score <= 1


def test_the_null_shuffles_rows_afresh():
    f, _ = kit.linear_game(30)
    result = kit.on_masks(f, 30, [revel.Shap()])
    same = ["example", "method", "repeat", "local_concordance", "conciseness"]
    np.testing.assert_allclose(result.null_scores[same[3:]], result.scores[same[3:]])
    assert result.null_scores[same[:3]].equals(result.scores[same[:3]])
    assert abs(result.null_scores.robustness[0]) < 0.3 < 0.999 < result.scores.robustness[0]
    assert result.null_scores.local_fidelity.nunique() == 5
