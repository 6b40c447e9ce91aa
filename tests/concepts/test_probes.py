import os
import time
from collections import Counter, defaultdict

import joblib
import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.linear_model import RidgeClassifier, SGDClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from torch import nn

import icswidget as ics
from tests import kit
from tests.concepts.recording import recording_probe, scaled

RED = {"red": kit.CONCEPTS["red"]}


def on_rows(items, negatives, **options):
    """The layer "0" is the input itself, so activations are known."""
    model = kit.seeded(lambda: nn.Sequential(nn.Identity(), nn.Linear(items.shape[1], 2)))
    return kit.explainer(model, {"c": ics.Concept(items, negatives)}, negatives=None, layers="0", **options)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("width", [1, 12, 500])
def test_batched_probes_equal_scikit_learns(width):
    labels = np.arange(60) < 25
    rows = np.random.default_rng(0).normal(size=(60, width)) * np.geomspace(30, 1, width) + 50
    rows[labels, 0] += 40
    x = torch.tensor(rows, dtype=torch.float32)
    probe, fits = recording_probe()
    options = {"bootstraps": 4, "permutations": 3, "output": "raw"}
    batched, reference = (on_rows(x[:25], x[25:], probe=chosen, **options) for chosen in (None, probe))
    cosines = (kit.cavs(batched, "c") * kit.cavs(reference, "c")).sum(1)
    assert cosines.tolist() == pytest.approx([1] * 4, abs=1e-5)

    # This baseline moves each row onto each probe's plane, so the scores follow the intercepts as well.
    ours, theirs = (fitted.explain(x, target=0, baseline="concept_occluding") for fitted in (batched, reference))
    kit.assert_near(ours.local.ics, theirs.local.ics)
    kit.assert_near(ours.null_draws, theirs.null_draws)

    seen_by_probes, aucs = scaled(rows, rows)[0], []
    for fit in fits:
        in_bag = cdist(fit.rows, seen_by_probes).argmin(1)
        if np.array_equal(fit.labels, labels[in_bag]):
            left_out = np.setdiff1d(np.arange(60), in_bag)
            aucs.append(roc_auc_score(labels[left_out], fit.probe.decision_function(seen_by_probes[left_out])))
    assert len(aucs) == 4 and ours.summary.auc["c"] == pytest.approx(np.mean(aucs), abs=0.01)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_resamples_are_stratified_and_keep_copies_together():
    distinct = kit.noise(20, 0, shape=(6,))
    rows = distinct.repeat_interleave(3, 0)
    probe, fits = recording_probe()
    on_rows(rows[:24], rows[24:], probe=probe, bootstraps=10, permutations=5)
    seen_by_probes = scaled(distinct.numpy(), rows.numpy())[0]
    labellings_by_bag = defaultdict(set)
    for fit in fits:
        items = cdist(fit.rows, seen_by_probes).argmin(1)
        drawn = Counter(zip(items, fit.counts, fit.labels, strict=True))
        assert set(drawn.values()) == {3} and len(drawn) == len(set(items))
        assert (fit.counts[items < 8].sum(), fit.counts[items >= 8].sum()) == (24, 36)
        having = frozenset(items[fit.labels == 1])
        # Shuffling keeps 8 items on one side and 12 on the other, and some of each are out of the bag.
        assert 0 < len(having) < 8 and 0 < len(drawn) - len(having) < 12
        labellings_by_bag[tuple(items), tuple(fit.counts)].add(having)
    assert len(fits) == 60 and len(labellings_by_bag) == 10
    for (items, _), labellings in labellings_by_bag.items():
        assert len(labellings) == 6 and frozenset(item for item in items if item < 8) in labellings


def test_augmented_copies_are_drawn_and_labelled_with_their_original():
    probe, fits = recording_probe()
    options = {"negatives": kit.pictures(15, 3), "preprocess": kit.to_tensor, "augment": 2}
    kit.explainer(None, {"red": kit.pictures(10, 1, 0)}, probe=probe, bootstraps=20, permutations=1, **options)
    histories = defaultdict(list)
    for number, fit in enumerate(fits):
        for row, count, label in zip(fit.rows, fit.counts, fit.labels, strict=True):
            histories[row.tobytes()].append((number, count, label))
    # Ten items and the twelve negatives that are not set aside for the baseline, each as three different rows.
    assert list(Counter(map(tuple, histories.values())).values()) == [3] * 22


@pytest.mark.parametrize(
    "probe",
    [
        RidgeClassifier(),
        GridSearchCV(SGDClassifier(loss="log_loss", penalty="elasticnet"), {"alpha": [1e-4, 1e-2]}, cv=2),
    ],
)
def test_other_linear_probes_find_the_concept_repeat_and_stay_unfitted(probe):
    first, again = (kit.explainer(None, RED, probe=probe, bootstraps=3, permutations=2) for _ in range(2))
    assert first.cav("red") @ kit.explainer().cav("red") > 0.7
    assert torch.equal(first.cav("red"), again.cav("red"))
    assert not hasattr(probe, "coef_") and not hasattr(probe, "best_estimator_")


@pytest.mark.slow
@pytest.mark.skipif(joblib.cpu_count() < 2, reason="there is only one core")
def test_slow_probes_run_in_parallel_with_the_same_answer():
    home, fits_at_home = os.getpid(), []

    class SlowAtHome(RidgeClassifier):
        def fit(self, x, y, sample_weight=None):
            if os.getpid() == home:
                fits_at_home.append(len(x))
                time.sleep(0.4)
            return super().fit(x, y, sample_weight)

    probes = SlowAtHome(), RidgeClassifier()
    parallel, serial = (kit.explainer(None, RED, probe=probe).explain(kit.EXAMPLES) for probe in probes)
    assert len(fits_at_home) <= 2  # of 88
    kit.assert_near(parallel.draws, serial.draws, 1e-6)
    kit.assert_near(parallel.null_draws, serial.null_draws, 1e-6)


def test_probes_regularised_to_nothing_leave_a_real_null():
    result = kit.explainer(probe=SGDClassifier(penalty="l1", alpha=50)).explain(kit.EXAMPLES)
    assert any("regularised to nothing" in note for note in result.notes)
    assert (result.summary["null_high"] > result.summary["null_low"]).all()


def test_a_probe_that_is_not_linear_is_refused():
    with pytest.raises(TypeError, match="not linear"):
        kit.explainer(probe=KNeighborsClassifier())
