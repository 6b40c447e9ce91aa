import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

from icswidget.cav import probes
from icswidget.cav.definitions import probed
from icswidget.cav.probes import fit_cavs
from icswidget.cav.resampling import resample
from tests import kit

LABELS = np.arange(60) < 25


@pytest.mark.parametrize("width", [1, 12, 500])
def test_batched_probes_equal_scikit_learns(width):
    x = np.random.default_rng(0).normal(size=(60, width)) * np.geomspace(30, 1, width) + 50
    x[LABELS, 0] += 40
    draws = resample(LABELS, np.arange(60), 4, 3, seed=0)
    cavs = fit_cavs(torch.tensor(x, dtype=torch.float32), draws, None, 0, False)
    scale = np.sqrt(((x - x.mean(0)) ** 2).sum(1).mean())
    scaled = (x - x.mean(0)) / scale
    distances = (torch.cat(cavs.project(torch.tensor(x)), 1) + torch.cat(cavs.probes.offsets)).numpy()
    vectors, auc = cavs.vectors(torch.cat(cavs.weights)).numpy(), np.concatenate(cavs.auc)
    for k, (counts, labels) in enumerate(zip(draws.counts, draws.labels, strict=True)):
        reference = LogisticRegression(C=100, tol=1e-10, max_iter=10_000).fit(scaled, labels, counts)
        w = reference.coef_[0]
        assert vectors[k] @ w / np.linalg.norm(w) == pytest.approx(1, abs=1e-5)
        margins = reference.decision_function(scaled)
        kit.assert_near(distances[:, k], margins * scale / np.linalg.norm(w))
        assert auc[k] == pytest.approx(roc_auc_score(labels[counts == 0], margins[counts == 0]), abs=0.01)


def test_resamples_are_stratified_and_keep_copies_together():
    groups = np.repeat(np.arange(20), 3)
    draws = resample(groups < 8, groups, 10, 5, seed=1)
    assert draws.counts.shape == (60, 60)
    for values in (draws.counts, draws.labels):
        assert (values[:, ::3, None] == values.reshape(60, 20, 3)).all()
    assert (draws.counts[:, :24].sum(1) == 24).all()
    assert (draws.counts[10:] == np.repeat(draws.counts[:10], 5, axis=0)).all()
    assert (draws.labels.sum(1) == 24).all()
    assert len(np.unique(draws.labels, axis=0)) == 51


def test_augmented_copies_share_their_originals_group(monkeypatch):
    seen = []
    monkeypatch.setattr(
        probed, "resample", lambda labels, groups, *rest: seen.append(groups) or resample(labels, groups, *rest)
    )
    options = {"negatives": kit.pictures(15, 3), "preprocess": kit.to_tensor, "augment": 2}
    fitted = kit.explainer(None, {"red": kit.pictures(10, 1, 0)}, **options)
    assert np.bincount(seen[0]).tolist() == [3] * 22
    assert len(kit.features(kit.engine(fitted).bank.concepts["red"].items).unique(dim=0)) == 30


def test_the_default_as_a_scikit_learn_probe_gives_the_same_scores():
    probe = LogisticRegression(C=100, tol=1e-9, max_iter=5000)
    kit.assert_same(kit.explainer(probe=probe).explain(kit.EXAMPLES), kit.explainer().explain(kit.EXAMPLES))
    assert not hasattr(probe, "coef_")


@pytest.mark.parametrize(
    "probe",
    [
        RidgeClassifier(),
        GridSearchCV(SGDClassifier(loss="log_loss", penalty="elasticnet"), {"alpha": [1e-4, 1e-2]}, cv=2),
    ],
)
def test_other_linear_probes_find_the_concept_and_repeat(probe):
    options = {"probe": probe, "bootstraps": 3}
    one, again = (kit.explainer(None, {"red": kit.CONCEPTS["red"]}, **options) for _ in range(2))
    assert one.cav("red") @ kit.explainer().cav("red") > 0.7
    assert torch.equal(one.cav("red"), again.cav("red"))


def test_slow_probes_run_in_parallel_with_the_same_answer(monkeypatch):
    arguments = kit.noise(60, 0, shape=(5,)), resample(LABELS, np.arange(60), 2, 3, 0), RidgeClassifier(), 0, False
    expected, clock = fit_cavs(*arguments), iter(range(0, 1000, 100))
    monkeypatch.setattr(probes, "perf_counter", lambda: next(clock))
    torch.testing.assert_close(fit_cavs(*arguments).weights, expected.weights)


def test_probes_regularised_to_nothing_leave_a_real_null():
    result = kit.explainer(probe=SGDClassifier(penalty="l1", alpha=50)).explain(kit.EXAMPLES)
    assert any("regularised to nothing" in note for note in result.notes)
    assert (result.summary["null_high"] > result.summary["null_low"]).all()


def test_a_probe_that_is_not_linear_is_refused():
    with pytest.raises(TypeError, match="not linear"):
        kit.explainer(probe=KNeighborsClassifier())
