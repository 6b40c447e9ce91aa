"""What the widget and the tables say of an explanation is true of it."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit, softmax

import icswidget as ics
from icswidget import revel
from tests import kit
from tests.widgets.front import ask


def test_an_explanation_is_said_never_to_change_class_only_if_no_mask_changes_it():
    masks, found = np.array(list(product([0, 1], repeat=4))), []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        weights, intercept = rng.normal(size=(4, 3)), rng.normal(size=3)
        result = kit.on_masks(lambda z: z @ weights + intercept, 4, [revel.Shap()], repeats=1)  # noqa: B023
        classes = (masks @ weights + intercept).argmax(1)
        reasons = result.missing.query("metric == 'prescriptivity'").reason.tolist()
        assert (reasons == ["the explanation never changes class"]) == (len(set(classes)) == 1)
        found += reasons
    assert "the explanation never changes class" in found


def test_a_feature_that_holds_a_rival_down_is_prescribed():
    weights, intercept = np.array([[-0.2, -3, 3.2], [0.1, 0, -0.1]]), np.array([1.0, 2, -9])
    options = {"fill": 0, "output": "logits", "repeats": 1, "progress": False}
    widget = ics.compare(lambda z: z @ weights + intercept, np.ones((1, 2)), [revel.Shap()], **options)
    (prescribed,) = ask(widget, "scene", of=0)["value"]["prescriptions"]
    real = softmax(weights[1] + intercept)
    assert prescribed["removed"] == [0] and f"The model says class 1 ({real[1]:.2f})" in prescribed["sentence"]
    assert "another order" in widget.result.missing.query("metric == 'prescriptivity'").reason.iat[0]


def test_a_dot_of_the_beeswarm_is_the_bar_of_its_example_with_three_classes():
    weights = np.array([[1.0, 3, -4], [0.5, -1, 0.5]])
    rows = pd.DataFrame([[1.0, 1], [0.5, -2], [2, 0.3]], columns=["a", "b"])
    options = {"fill": 0, "output": "logits", "repeats": 1, "progress": False}
    widget = ics.compare(lambda table: table.to_numpy() @ weights, rows, [revel.Shap()], **options)
    whole, without = (logit(softmax(x.to_numpy() @ weights, axis=1)[:, 0]) for x in (rows, rows.assign(a=0)))
    (row,) = (row for row in ask(widget, "overall", of=0)["value"]["rows"][0] if row["name"] == "a")
    assert [dot[1] for dot in row["dots"]] == pytest.approx(whole - without, rel=1e-4)
    maps = ask(widget, "heat", of="0:0")["value"]
    assert maps["heat"][0][0] * maps["scale"] == pytest.approx(row["dots"][0][1], rel=1e-4)
    assert row["dots"][0][1] < 0 < widget.result.attributions("SHAP", 0).a[0]


def test_the_global_view_merges_a_words_forms_and_shows_its_direction():
    def reader(texts):
        return np.array([2.0 * text.lower().count("great") - 3 * text.lower().count("not") for text in texts])

    texts = ics.Texts(["Not great.", "“great” , not C#"])
    widget = ics.compare(reader, texts, [revel.Shap()], output="logits", repeats=1, progress=False)
    means = {row["name"]: row["mean"] for row in ask(widget, "overall", of=1)["value"]["rows"][0]}
    assert means == pytest.approx({"not": -3, "great": 2, ",": 0, "c#": 0}, abs=1e-9)
    assert list(widget.result.attributions("SHAP")) == ["Not", "great.", "“great”", ",", "not", "C#"]
