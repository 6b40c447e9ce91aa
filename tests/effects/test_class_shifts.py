"""Adjusted effects of an attribute that moves one class more than another, against the model on edited rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import icswidget as ics

LEVELS = np.array([1.5, -1.5, -4.5])  # the log-odds of class 0 for rows of each class


def rows(n, classes, seed):
    """Each noise comes with all values of the columns, so no difference is due to chance. Idle goes with the mark."""
    turn, kind = np.divmod(np.arange(n), classes)
    mark = turn % 2 == 1
    idle = mark ^ (turn % 6 < 2)
    noise = np.random.default_rng(seed).normal(0, 0.3, (n, classes))[turn // 6, kind]
    return pd.DataFrame({"kind": kind, "mark": mark, "idle": idle, "noise": noise}).astype(float)


def model_with(shifts):
    def model(table):
        kind = table["kind"].to_numpy(int)
        first = expit(LEVELS[kind] + np.take(shifts, kind) * table["mark"].to_numpy() + table["noise"].to_numpy())
        return np.column_stack([first, 1 - first])

    return model


def explainer_of(model, items, labels):
    return ics.ConceptExplainer(model, ics.Annotations(items, items[["mark", "idle"]], labels), progress=False)


def compared(explainer, model, examples):
    """Give the summary, and the mark's true effect."""
    truth = np.mean(model(examples)[:, 0] - model(examples.assign(mark=0.0))[:, 0])
    return explainer.explain(examples, target=0).summary, truth


@pytest.mark.parametrize("shifts", [(0.5, 1.5), (1.0, -1.0), (0.0, 1.5, -1.0)])
def test_each_class_gets_its_own_shift_and_an_idle_column_gets_none(shifts):
    model = model_with(shifts)
    items = rows(300, len(shifts), seed=0)
    explainer = explainer_of(model, items, items["kind"])
    marked = rows(300, len(shifts), seed=1).query("mark == 1")
    for examples in (marked.query("kind == 0"), marked.query("kind == 1"), marked):
        summary, truth = compared(explainer, model, examples)
        assert summary.effect["mark"] == pytest.approx(truth, abs=0.03)
        assert summary.effect_low["mark"] <= truth <= summary.effect_high["mark"]
        assert abs(summary.effect["idle"]) < 0.02


def test_without_labels_high_and_low_outputs_get_their_own_shifts():
    model = model_with((2.0, 0.0))
    explainer = explainer_of(model, rows(1000, 2, seed=0), None)
    marked = rows(200, 2, seed=1).query("mark == 1")
    for _, examples in marked.groupby("kind"):
        summary, truth = compared(explainer, model, examples)
        assert summary.effect["mark"] == pytest.approx(truth, abs=0.04)
        assert summary.effect_low["mark"] <= truth <= summary.effect_high["mark"]


def test_a_class_that_always_has_the_mark_keeps_a_number_with_a_wider_interval():
    model = model_with((1.3, 1.0))
    mixed = rows(300, 2, seed=0)
    tied = mixed.assign(mark=mixed["mark"].where(mixed["kind"] == 1, 1.0))
    examples = rows(200, 2, seed=1).query("mark == 1 and kind == 0")
    widths = []
    for items in (mixed, tied):
        summary, truth = compared(explainer_of(model, items, items["kind"]), model, examples)
        assert summary.effect_low["mark"] <= truth <= summary.effect_high["mark"]
        widths.append(summary.effect_high["mark"] - summary.effect_low["mark"])
    assert 2 * widths[0] < widths[1] < 0.3


def test_many_small_labels_keep_a_shift_that_is_common_to_them():
    model = model_with((1.0, 1.0))
    items = rows(300, 2, seed=0)
    labels = 30 * items["kind"] + np.arange(300) // 10
    examples = rows(200, 2, seed=1).query("mark == 1 and kind == 0")
    summary, truth = compared(explainer_of(model, items, labels), model, examples)
    assert summary.effect["mark"] == pytest.approx(truth, abs=0.02)


def test_outputs_too_sure_for_a_logistic_fit_still_get_an_interval():
    def model(table):
        return expit(50 * logit(model_with((-3.0, 3.0))(table)))

    items = rows(60, 2, seed=0)
    summary, truth = compared(explainer_of(model, items, items["kind"]), model, items.query("mark == 1 and kind == 1"))
    assert summary.effect_low["mark"] <= truth <= summary.effect_high["mark"]
