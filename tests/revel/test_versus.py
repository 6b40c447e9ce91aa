"""`versus=` explains the difference of two logits, wherever the result is shown."""

import io

import numpy as np
import pandas as pd
import pytest

import icswidget as ics
from icswidget import revel
from icswidget.widgets.revel.view import explained
from tests import kit
from tests.revel.rivals import network
from tests.widgets.front import ask, follows_the_protocol, page_data, state_of

NAMES = ["cat", "dog", "eel", "fox"]
MODEL = network(5, 3, classes=4)
ROWS = np.random.default_rng(2).normal(size=(3, 5))
PREDICTED = MODEL(ROWS).argmax(1)
RIVALS = (PREDICTED + np.array([1, 2, 0])) % 4  # the last example is no mistake
OPTIONS = {"fill": 0, "output": "logits", "class_names": NAMES, "evaluations": 40, "repeats": 3, "progress": False}


def shapley_of_difference(example, first, second):
    values = kit.shapley(lambda mask: MODEL(ROWS[example] * mask.numpy()), 5)
    return values[:, first] - values[:, second]


@pytest.fixture(scope="module")
def widget():
    return ics.compare(MODEL, ROWS, versus=[NAMES[index] for index in RIVALS], **OPTIONS)


def test_the_attributions_are_the_shapley_values_of_the_difference(widget):
    result = widget.result
    found = result.attributions("SHAP")
    assert result.examples[["target", "versus"]].T.to_numpy().tolist() == [PREDICTED.tolist(), RIVALS.tolist()]
    for example in (0, 1):
        kit.assert_near(found.loc[example], shapley_of_difference(example, PREDICTED[example], RIVALS[example]), 1e-9)
    other = (PREDICTED[0] + 2) % 4
    kit.assert_near(result.attributions("SHAP", other).loc[0], shapley_of_difference(0, other, RIVALS[0]), 1e-9)
    assert result.importance("SHAP").to_dict() == pytest.approx(found.abs().mean().to_dict())
    converted = result.to_shap("SHAP")[0]
    logits = MODEL(ROWS[0])
    assert converted.base_values + converted.values.sum() == pytest.approx(logits[PREDICTED[0]] - logits[RIVALS[0]])
    assert found.columns.name.endswith("against the example's versus, or its centred logit where the two are the same")


@pytest.mark.parametrize("label", [PREDICTED[2], None])
def test_an_example_with_no_rival_is_explained_as_usual(label):
    result, usual = (revel.evaluate(MODEL, ROWS[2:], versus=versus, **OPTIONS) for versus in ([label], None))
    pd.testing.assert_frame_equal(result.scores, usual.scores)
    pd.testing.assert_frame_equal(result.attributions("LIME"), usual.attributions("LIME"))
    assert explained(result, 0) | {"advice": None} == explained(usual, 0) | {"advice": None}


def test_the_scores_are_those_of_a_model_with_the_two_classes_alone():
    result = revel.evaluate(MODEL, ROWS, target="eel", versus=0, **OPTIONS)
    alone = revel.evaluate(lambda x: MODEL(x)[:, [0, 2]], ROWS, **{**OPTIONS, "class_names": ["cat", "eel"]})
    pd.testing.assert_frame_equal(result.summary, alone.summary, atol=1e-6)
    pd.testing.assert_frame_equal(result.null_scores, alone.null_scores)
    pd.testing.assert_frame_equal(result.agreement, alone.agreement)
    kit.assert_near(result.attributions("LIME"), alone.attributions("LIME").to_numpy(), 1e-9)
    assert result.attributions("LIME").columns.name == "log-odds of eel against cat"
    assert result.advice == alone.advice


def test_the_view_and_the_figure_set_the_two_classes_against_each_other(widget):
    first, second = NAMES[PREDICTED[0]], NAMES[RIVALS[0]]
    expected = shapley_of_difference(0, PREDICTED[0], RIVALS[0])
    shown = state_of(widget)["explained"]
    maps = shown["maps"]
    assert follows_the_protocol(widget)
    kit.assert_near(np.array(maps["heat"][1]) * maps["scale"], expected, 1e-4)
    assert maps["sides"] == [f"for {first}", f"for {second}"]
    assert maps["raising"][0] == expected.argmax() and f"most for {first} against {second}" in maps["sentence"]
    assert f"says {first} (" in shown["prediction"] and f"not {second} (" in shown["prediction"]
    assert f"The scores are for {first} against {second} alone." in shown["advice"]["reasons"]
    lines = ask(widget, "whatif", example=0, off=[1], target=int(PREDICTED[0]))["value"]
    assert [line["target"] for line in lines[:2]] == [PREDICTED[0], RIVALS[0]]
    before, after = (
        np.log(np.divide(*(read(line) for line in lines[:2])))
        for read in (lambda line: line["before"][2], lambda line: line["methods"][1])
    )
    assert before - after == pytest.approx(expected[1], abs=1e-4)
    figure = widget.result.plot(0)
    kit.assert_near(sorted(bar.get_width() for bar in figure.axes[2].patches), np.sort(expected), 1e-9)
    assert f"for {second}" in figure.axes[-1].get_xlabel()


def test_the_global_view_the_csv_and_a_saved_file_agree(widget, tmp_path):
    result = widget.result
    found = result.attributions("SHAP")
    rows = ask(widget, "overall", of=None)["value"]["rows"][1]
    dots = {row["name"]: row["dots"][0][1] for row in rows}
    assert dots == pytest.approx(found.loc[0].to_dict(), rel=1e-4)
    assert any(key.endswith("/overall/") for key in page_data(widget, tmp_path)["answers"])
    table = pd.read_csv(io.StringIO(ask(widget, "csv")["value"])).query("method == 'SHAP'").dropna(subset="feature")
    kit.assert_near(table.pivot(index="example", columns="feature", values="attribution"), found.to_numpy(), 1e-9)
    assert table.groupby("example").versus.first().tolist() == [NAMES[index] for index in RIVALS]
    result.save(tmp_path / "r.ics")
    loaded = ics.load(tmp_path / "r.ics")
    pd.testing.assert_frame_equal(loaded.attributions("SHAP"), found)
    assert state_of(ics.RevelWidget(loaded))["explained"] == state_of(widget)["explained"]


def test_a_versus_that_is_no_class_does_not_fit_a_file(tmp_path):
    result = revel.evaluate(MODEL, ROWS[:1], versus=0, **OPTIONS)
    result.examples["versus"] = 9
    with pytest.raises(ValueError, match="a versus does not fit"):
        result.save(tmp_path / "r.ics")


def test_a_sweep_and_a_new_run_keep_each_examples_versus():
    options = {**OPTIONS, "versus": RIVALS, "repeats": 1}
    swept = revel.sweep(MODEL, ROWS, **{**options, "evaluations": [20, 40]})
    widget = ics.compare(MODEL, ROWS, **{**options, "evaluations": 20})
    ask(widget, "run", settings={**state_of(widget)["settings"], "evaluations": 40}, example=1)
    for found in (swept.attributions("SHAP", evaluations=40), widget.result.attributions("SHAP")):
        kit.assert_near(found.loc[1], shapley_of_difference(1, PREDICTED[1], RIVALS[1]), 1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"versus": "dgo"}, "versus 'dgo' is not a class.*'dog'"),
        ({"versus": 4}, "versus is class 4, but the model has 4"),
        ({"versus": 1.5}, "versus must be a class's index or name"),
        ({"versus": ["cat", "dog"]}, "versus takes one class.*2 labels for 3 examples"),
        ({"versus": ["cat", "dog", "elk"]}, "versus takes one class.*'elk' is not a class"),
        ({"versus": {"cat", "dog", "eel"}}, "A set has no order"),
        ({"versus": [[1, 1, 0, 0]] * 3}, "a single class"),
        ({"versus": "dog", "target": 1}, "The target and versus are both 'dog'"),
        ({"versus": 0, "output": "multilabel"}, "versus needs classes that exclude one another"),
    ],
)
def test_a_bad_versus_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        revel.evaluate(MODEL, ROWS, **{**OPTIONS, **options})
