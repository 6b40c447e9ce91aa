"""Small versions of the experiments in docs/validity.md."""

import pandas as pd
import pytest

import icswidget as ics
from benchmarks.validity import adult, cebab, chance, planted, shortcuts

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


def test_adjusted_effects_of_planted_attributes_are_true_and_scores_are_not():
    rows = pd.concat([planted.one_model(seed, examples=120, bootstraps=20) for seed in range(2)])
    error, idle, holds = planted.figures(rows, "adjusted")
    assert error <= 0.06 and idle <= 0.08 and holds >= 0.85
    assert all(planted.figures(rows, other)[0] > 2 * error for other in planted.ESTIMATES[1:])


def test_a_planted_stamp_is_discovered_in_a_model_that_relies_on_it_and_not_in_one_that_ignores_it():
    relying, ignoring = (shortcuts.one_model(0, relies) for relies in (True, False))
    assert (relying["rank"], relying["verdict"]) == (1, "raises") and relying["share"] > 0.5
    assert relying["effect"] == pytest.approx(relying["truth"], abs=0.15)
    assert ignoring["verdict"] == "within_null" or ignoring["share"] <= 0.5


def test_made_up_concepts_and_idle_edits_are_rarely_significant():
    counts = chance.alarms(60, bootstraps=20, permutations=2)
    assert counts.max(axis=None) <= 7  # a true rate of 5% exceeds this once in a hundred times
    assert counts.loc["an edit that returns its item"].sum() == 0


def test_adult(shared_data):
    (rows, rich), (test, _) = (adult.read(shared_data / f"tables/adult-{part}.csv.gz") for part in ("train", "test"))
    for sees_sex in (True, False):
        model, encoder = adult.fitted(rows[:8000], rich[:8000], sees_sex)
        found = adult.compare(model, encoder, rows[:800], rich[:800], test, 100, bootstraps=10)
        for name, measured, adjusted, by_hand in found:
            assert measured.effect == pytest.approx(by_hand, abs=1e-6)
            if name == "female":
                assert ("This is direct use of sex" in measured.reading) == sees_sex == (measured.effect != 0)
                assert adjusted.effect_high < 0


def test_cebab(shared_data):
    (model, tokenizer), folder = cebab.pretrained(), shared_data / "cebab"
    annotations = cebab.annotations(cebab.split(folder, "train_exclusive")[:600])
    explainer = ics.ConceptExplainer(model, {"food": annotations["food"]}, preprocess=tokenizer, bootstraps=10)
    good, bad = (texts[:120] for texts in cebab.pairs(cebab.split(folder, "dev"), "food"))
    truth = (cebab.positive(model, tokenizer, good) - cebab.positive(model, tokenizer, bad)).mean()
    row = cebab.estimates(explainer, "food", good)[1]
    assert abs(row.effect - truth) <= 0.12 < abs(row.ics - truth)
