"""An item goes through the model once, and large results are saved at half the size."""

from collections import Counter

import numpy as np
import pytest
import torch

import icswidget as ics
from icswidget.comparing import trial
from icswidget.models import activations as encoder
from tests import kit

POOL = kit.pictures(60, 11)
SHARING = {f"concept {i}": [POOL[k] for k in np.random.default_rng(i).permutation(60)[:30]] for i in range(8)}


def explainer(model=None, concepts=SHARING, **options):
    return kit.explainer(model, concepts, **{"negatives": kit.pictures(30, 0), "preprocess": kit.to_tensor, **options})


@pytest.fixture
def cramped(monkeypatch):
    """Leaves the cache room for about two activations."""
    monkeypatch.setattr(encoder, "CACHE_BYTES", 5000)
    monkeypatch.setattr(encoder, "MAP_CACHE_BYTES", 5000)


def watched():
    """A model, and how often each input has been through it."""
    model, passes = kit.skip(), Counter()
    model.stem.register_forward_pre_hook(lambda _, x: passes.update(one.numpy().tobytes() for one in x[0].detach()))
    return model, passes


def repeated(passes):
    """Up to three inputs serve to check the model, and are run more often."""
    return sum(count > 1 for count in passes.values())


@pytest.mark.parametrize("augment", [0, 2])
def test_an_item_is_encoded_once_however_many_concepts_hold_it(cramped, augment):
    model, passes = watched()
    fitted = explainer(model, SHARING, layers="stem", augment=augment)
    assert len(passes) >= 85 + 60 * augment
    assert repeated(passes) <= 3
    fitted.add_concept("one more", POOL[10:50])
    assert repeated(passes) <= 3


def test_concepts_that_are_each_others_negatives_are_encoded_once(cramped):
    model, passes = watched()
    concepts = {f"concept {i}": ics.Concept(POOL[i::4], negatives=POOL[(i + 1) % 4 :: 4]) for i in range(4)}
    explainer(model, concepts, layers="stem")
    assert len(passes) >= 60
    assert repeated(passes) <= 3


@pytest.mark.parametrize("options", [{}, {"augment": 2}, {"pool": "none"}])
def test_sharing_items_changes_no_cav(cramped, options):
    together = explainer(concepts=SHARING, layers="late", **options)
    for name in ("concept 3", "concept 7"):
        alone = explainer(concepts={name: SHARING[name]}, layers="late", **options)
        kit.assert_near(together.cav(name), alone.cav(name), 1e-4)


def test_another_class_runs_no_example_again():
    model, passes = watched()
    fitted = explainer(model, layers="late")
    fitted.explain(POOL, target=0)
    passes.clear()
    fitted.explain(POOL, target=2)
    assert len(passes) <= 1  # the check that the model has not changed


def test_many_cavs_are_saved_in_four_bytes_a_weight_and_come_back_exactly(tmp_path):
    options = {"bootstraps": 50, "permutations": 20, "layers": "stem", "pool": "none"}
    fitted = explainer(concepts=SHARING, **options)
    fitted.save(tmp_path / "explainer.ics")
    weights = len(SHARING) * 50 * 21 * (30 + 24)  # each CAV has one for each item
    assert 4 * weights < (tmp_path / "explainer.ics").stat().st_size < 7 * weights
    loaded = ics.ConceptExplainer.load(tmp_path / "explainer.ics", kit.skip(), kit.to_tensor)
    assert torch.equal(loaded.cav("concept 5", draw=7), fitted.cav("concept 5", draw=7))


def test_many_classes_are_saved_in_four_bytes_a_weight_and_come_back_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(trial, "_MANY_WEIGHTS", 1000)
    game, truth = kit.linear_game(20, classes=500)
    result = kit.on_masks(game, 20, [ics.revel.Shap()], repeats=3)
    result.save(tmp_path / "result.ics")
    assert (tmp_path / "result.ics").stat().st_size < 6 * 3 * truth.size
    weights = ics.load(tmp_path / "result.ics").explanation(0, "SHAP", 2).weights
    assert weights.dtype == np.float64
    np.testing.assert_array_equal(weights, result.explanation(0, "SHAP", 2).weights)
    kit.assert_near(weights, truth, 1e-5)
