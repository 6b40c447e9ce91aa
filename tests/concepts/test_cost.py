"""An item goes through the model once, and large results are saved at half the size."""

import numpy as np
import pytest
import torch
from torch import nn

import icswidget as ics
from tests import kit

POOL = kit.pictures(60, 11)
SHARING = {f"concept {i}": [POOL[k] for k in np.random.default_rng(i).permutation(60)[:30]] for i in range(8)}


def explainer(model=None, concepts=SHARING, **options):
    return kit.explainer(model, concepts, **{"negatives": kit.pictures(30, 0), "preprocess": kit.to_tensor, **options})


def bulky():
    """A model whose layer "0.wide" overflows the cache, and how often each input has been through it."""
    model = nn.Sequential(kit.Bulky(), kit.skip())
    return model, kit.count_inputs(model[0])


def repeated(passes):
    """Up to three inputs serve to check the model, and are run more often."""
    return sum(count > 1 for count in passes.values())


@pytest.mark.parametrize("augment", [0, 2])
def test_an_item_is_encoded_once_however_many_concepts_hold_it(augment):
    model, passes = bulky()
    fitted = explainer(model, SHARING, layers="0.wide", channel_axis=1, augment=augment)
    assert len(passes) >= 85 + 60 * augment
    assert repeated(passes) <= 3
    fitted.add_concept("one more", POOL[10:50])
    assert repeated(passes) <= 3


def test_concepts_that_are_each_others_negatives_are_encoded_once():
    model, passes = bulky()
    concepts = {f"concept {i}": ics.Concept(POOL[i::4], negatives=POOL[(i + 1) % 4 :: 4]) for i in range(4)}
    explainer(model, concepts, layers="0.wide", channel_axis=1)
    assert len(passes) >= 60
    assert repeated(passes) <= 3


@pytest.mark.parametrize("options", [{}, {"augment": 2}, {"pool": "none"}])
def test_sharing_items_changes_no_cav(options):
    together = explainer(concepts=SHARING, layers="late", **options)
    for name in ("concept 3", "concept 7"):
        alone = explainer(concepts={name: SHARING[name]}, layers="late", **options)
        kit.assert_near(together.cav(name), alone.cav(name), 1e-4)


def test_another_class_runs_no_example_again():
    model = kit.skip()
    passes = kit.count_inputs(model.stem)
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


def test_many_classes_are_saved_in_four_bytes_a_weight_and_come_back_exactly(tmp_path):
    game, truth = kit.linear_game(60, classes=6000)
    result = kit.on_masks(game, 60, {"SHAP": ics.revel.RevelShap()}, repeats=3, evaluations=130)
    result.save(tmp_path / "result.ics")
    assert (tmp_path / "result.ics").stat().st_size < 6 * 3 * truth.size
    weights = ics.load(tmp_path / "result.ics").explanation(0, "SHAP", 2).weights
    assert weights.dtype == np.float64
    np.testing.assert_array_equal(weights, result.explanation(0, "SHAP", 2).weights)
    kit.assert_near(weights, truth, 1e-5)
