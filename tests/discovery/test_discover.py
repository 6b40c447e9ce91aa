import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

import icswidget as ics
from icswidget.effects.paired import Falls, controlled_p, paired_test
from tests import kit
from tests.discovery import marks
from tests.discovery.marks import BLUE, GREEN, RED, covered, named, probability

PICTURES, MASKS = marks.pictures(40)
X = [ics.datasets.to_tensor(picture) for picture in PICTURES]


@pytest.fixture(scope="module")
def found():
    return marks.discover()


def test_the_marks_are_found_and_the_one_that_is_used_comes_first(found):
    red, green, blue = (named(found, masks) for masks in MASKS)
    summary = found.summary
    assert " ".join(summary) == "stability area effect effect_low effect_high control p_adjusted verdict reading"
    assert summary.index[0] == red and list(summary.verdict) == ["raises", *["within_null"] * 3]
    assert (summary.area[[red, green, blue]] == 1 / 16).all() and (summary.stability > 0.99).all()
    assert found.strength.shape == (40, 4) and found.settings["layer"] == "1"
    assert f"Covering {red} (scattered region) lowers poppy by {summary.effect[red]:.2f}" in summary.reading[red]


def test_an_effect_is_the_fall_when_the_region_is_covered_by_hand(found):
    net, held = marks.model(), np.flatnonzero(found.examples.held_out)
    assert len(held) == 20
    for name, row in found.summary.iterrows():
        falls = [probability(net, X[i]) - probability(net, covered(X[i], found.region(i, name))) for i in held]
        margin = 2.093 * np.std(falls, ddof=1) / 20**0.5
        expected = np.mean(falls) + np.array([0, -margin, margin])
        np.testing.assert_allclose(row[["effect", "effect_low", "effect_high"]].astype(float), expected, atol=1e-5)


def test_the_control_is_the_same_shape_somewhere_else():
    seen = []
    found = marks.discover(
        net=nn.Sequential(kit.Then(nn.Identity(), lambda x: seen.extend(x.clone()) or x), marks.model(purity=0.1))
    )
    index = int(found.examples.held_out.idxmax())
    changes = [(x != X[index]).any(0).numpy() for x in seen]
    changes = {mask.tobytes(): mask for mask in changes if 0 < mask.mean() < 1}.values()
    for name in found:
        region = found.region(index, name)
        moved = [np.roll(region, (4 * down, 4 * across), (0, 1)) for down in range(4) for across in range(4)]
        least = min((one & region).sum() for one in moved)
        controls = [one for one in moved if (one & region).sum() == least]
        assert any((change == one).all() for change in changes for one in controls)
    assert found.summary.control[named(found, MASKS[RED])] == pytest.approx(0, abs=1e-4)
    assert found.summary.control.max() > 0.5  # the background's shape cannot be moved without covering the red


def test_a_mark_that_counts_against_the_class_lowers_it():
    found = marks.discover(net=marks.model((0, -4, 0), 3))
    assert found.summary.verdict[named(found, MASKS[GREEN])] == "lowers"
    assert (found.summary.verdict == "within_null").sum() == 3 and "No found concept" in " ".join(found.notes)


def test_pasting_finds_cues_that_hide_each_other():
    net, others = marks.model((12, 12, 0), -3), marks.pictures(12, 1, [BLUE])[0]
    found = marks.discover(net=net, paste_onto=others)
    summary = found.summary.loc[[named(found, masks) for masks in MASKS]]
    assert (summary.verdict == "within_null").all()
    np.testing.assert_allclose(summary.pasted, [1 - 1 / (1 + np.e**3)] * 2 + [0], atol=2e-3)
    assert list(summary.pasted_turned) == [1, 1, 0]
    mixed = marks.discover(PICTURES + others, net, paste_onto=True)
    assert sorted(mixed.summary.pasted_turned.dropna())[-2:] == [1, 1]
    assert "There is no pasting" in " ".join(marks.discover(paste_onto=PICTURES).notes)


@pytest.mark.parametrize("draw", ["normal", "skewed"])
def test_a_region_that_is_like_its_control_is_rarely_significant(draw):
    def p_value(values, odds):
        interval = paired_test(values[0], 0, 1.0)[:2]
        return controlled_p(Falls(values[0], odds[0]), Falls(values[1], odds[1]), interval, 0.02, 0)

    rng, alarms = np.random.default_rng(0), 0
    for _ in range(400):
        odds = rng.normal(1, 1, (2, 12)) if draw == "normal" else rng.exponential(1, (2, 12)) ** 2
        alarms += p_value(odds / 10, odds) <= 0.05
    assert alarms <= 20
    assert p_value(odds / 10 + [[0.5], [0]], odds + np.array([[5], [0]])) < 0.01


def test_copies_never_check_a_concept_that_their_original_shaped():
    rng = np.random.default_rng(0)
    noisy = [Image.fromarray(np.array(one) ^ rng.integers(0, 2, (16, 16, 3), np.uint8)) for one in PICTURES]
    found = marks.discover(PICTURES + noisy + PICTURES)
    held = np.flatnonzero(found.examples.held_out)
    assert len(held) == len(set(held % 40)) == 20
    assert "copies and near-copies count once" in " ".join(found.notes)
    first = marks.discover()
    again = ics.explore(marks.model(), noisy, first, **marks.OPTIONS).found
    assert again.examples.held_out.equals(first.examples.held_out)


def test_a_small_raw_output_keeps_its_digits_and_has_no_classes_to_paste_onto():
    net = kit.Then(marks.model(), lambda logits: logits / 1000)
    assert "lowers poppy by 0.004" in marks.discover(net=net, output="raw").summary.reading.iloc[0]
    with pytest.raises(ValueError, match="a raw output has none"):
        marks.discover(net=net, output="raw", paste_onto=True)


def test_many_examples_all_get_regions_and_the_note_says_how_many_are_checked():
    pictures, masks = marks.pictures(420)
    found = marks.discover(pictures)
    assert found.examples.held_out.sum() == 200 and "at most 200 are" in " ".join(found.notes)
    assert named(found, masks[RED])


@pytest.mark.parametrize(("n", "most"), [(20, 101 + 10), (80, 382 + 24)])
def test_each_example_runs_once_and_never_backwards(n, most):
    """`most` bounds all the passes, with covered examples, their controls, and a second fill for the one finding."""
    net, pictures = marks.model(purity=0.1), marks.pictures(n)[0]
    passes = marks.Passes(net)
    marks.discover(pictures, net)
    passes.assert_frugal(pictures, most)


def test_the_order_batches_and_workers_change_nothing_and_nothing_is_changed(found):
    net = marks.model().train()
    states = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    with ThreadPoolExecutor(2) as executor:
        again = marks.discover(PICTURES[::-1], net, batch_size=3, executor=executor)
    pd.testing.assert_frame_equal(again.summary, found.summary, atol=1e-5)
    assert (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()) == states
    assert net.training and not marks.discover(seed=1).examples.held_out.equals(found.examples.held_out)


def test_too_few_examples_are_refused_or_warned_of():
    for call in (marks.discover, lambda few: ics.explore(marks.model(), few, **marks.OPTIONS)):
        with pytest.raises(ValueError, match=r"only 3 examples.*hold out.*Give 8"):
            call(PICTURES[:3])
    with pytest.warns(UserWarning, match="Too few examples: with 6 held out.*Give 16"):
        assert (marks.discover(PICTURES[:12]).summary.verdict == "within_null").all()


def test_examples_that_are_all_alike_are_refused():
    jitter = np.random.default_rng(0).integers(0, 2, (20, 16, 16, 3), np.uint8)
    for examples in ([PICTURES[0]] * 20, PICTURES[:3] * 9, np.array(PICTURES[0]) ^ jitter):
        with pytest.raises(ValueError, match="examples are all alike"):
            marks.discover(examples)
    dead = marks.model()
    dead[0].weight.data.zero_()
    with pytest.raises(ValueError, match="At the layer '1' the examples are all alike"):
        marks.discover(net=dead)


def test_a_layer_with_no_positions_is_refused():
    for layer in ("2", "3", "4:input"):
        with pytest.raises(ValueError, match=f"'{layer}' has no positions.*Leave out layer="):
            marks.discover(layer=layer)
    with pytest.raises(ValueError, match=r"No layer of this model has positions.*measure edits"):
        marks.discover(net=nn.Sequential(nn.Flatten(), nn.Linear(768, 8), nn.ReLU(), nn.Linear(8, 2)))


def test_more_concepts_than_there_are_is_said():
    with pytest.warns(UserWarning, match="hold only . concepts"):
        assert len(marks.discover(n=12)) < 12
    with pytest.raises(ValueError, match="number of concepts"):
        marks.discover(n=1000)


def test_found_concepts_are_checked_on_other_examples_beside_given_ones(found):
    others, masks = marks.pictures(10, 7)
    concepts = {"red": found[named(found, MASKS[RED])], "colour": ics.edits.Greyscale(), "green": marks.pool()}
    widget = ics.explore(marks.model(), others, concepts, negatives=PICTURES, bootstraps=8, **marks.OPTIONS)
    net, x = marks.model(), map(ics.datasets.to_tensor, others)
    falls = [
        probability(net, one) - probability(net, covered(one, mask)) for one, mask in zip(x, masks[RED], strict=True)
    ]
    np.testing.assert_allclose(widget.result.local.effect[:, "red"], falls, atol=1e-5)
    assert widget.result.summary.ics.isna().tolist() == [True, True, False] and list(widget.kept) == ["red"]
    whole = ics.explore(marks.model(), PICTURES, found, negatives=others, **marks.OPTIONS)
    pd.testing.assert_frame_equal(whole.found.summary, found.summary)
    with pytest.raises(TypeError, match="is a found concept"):
        ics.intervene(marks.model(), others, found, **marks.OPTIONS)
    with pytest.raises(ValueError, match="found in another model"):
        ics.explore(marks.model((1, 2, 3)), others, found, **marks.OPTIONS)


def test_a_discovery_and_an_explainer_save_and_load_whole(found, tmp_path):
    found.save(tmp_path / "found.ics")
    loaded = ics.load(tmp_path / "found.ics")
    assert repr(loaded) == repr(found) and loaded.strength.equals(found.strength) and loaded.settings == found.settings
    assert named(loaded, MASKS[BLUE]) == named(found, MASKS[BLUE])
    assert len(loaded.plot(top=2).axes[0].images) == 10
    explainer = ics.ConceptExplainer(net := marks.model(), loaded, preprocess=ics.datasets.to_tensor, progress=False)
    expected = explainer.explain(PICTURES, target=0).summary.effect
    np.testing.assert_allclose(expected, found.summary.effect)
    explainer.save(tmp_path / "explainer.ics")
    again = ics.ConceptExplainer.load(tmp_path / "explainer.ics", net, ics.datasets.to_tensor)
    assert again.explain(PICTURES, target=0).summary.effect.equals(expected)


def test_a_concept_has_no_number_once_its_model_has_changed(found):
    explainer = ics.ConceptExplainer(net := marks.model(), found, preprocess=ics.datasets.to_tensor, progress=False)
    explainer.explain(PICTURES)
    net[0].weight.data = net[0].weight.data.flip(0)
    with pytest.warns(UserWarning, match="weights changed"):
        summary = explainer.explain(PICTURES).summary
    assert summary.effect.isna().all() and summary.reading.str.contains("Find the concepts again").all()
