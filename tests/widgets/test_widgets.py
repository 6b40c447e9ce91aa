import base64
import csv
import gc
import io
import json
import re
import weakref

import numpy as np
import pytest
import torch

import icswidget as ics
from icswidget import revel
from tests import kit
from tests.audit import ponds
from tests.browser import cells
from tests.widgets.front import ask, bundle_of, follows_the_protocol, state_of, status_of

X = kit.EXAMPLES


def test_missing_numbers_and_undecodable_names_are_sent_as_strict_json():
    widget = ics.ConceptWidget(kit.explainer(None, {"red": kit.CONCEPTS["red"], "bad \udcff": ics.Edit(torch.neg)}), X)
    json.dumps(widget.get_state(), allow_nan=False, ensure_ascii=False).encode()
    row = state_of(widget)["rows"][1]
    assert (row["name"], row["ics"]["value"]) == ("bad ?", None)


OWN_WORDS = {"audit": "Back to the audit", "concepts": "Add concept", "quiz": "Save answers", "revel": "Heat maps"}
WIDGETS = {
    "audit": lambda: ponds.audit(concepts={"stamp": ponds.without_stamp}, n=4),
    "concepts": lambda: cells.concept_widget(2),
    "quiz": cells.quiz_widget,
    "revel": cells.revel_widget,
}


@pytest.mark.parametrize("kind", OWN_WORDS)
def test_a_bundle_is_small_holds_one_widget_and_is_safe_inside_a_script_element(kind):
    widget = WIDGETS[kind]()
    assert follows_the_protocol(widget)
    script, styles = bundle_of(widget)
    # Two of them also draw LIME and SHAP, to answer "Why this mistake?".
    assert len(script.encode()) + len(styles.encode()) < (160_000 if kind in ("audit", "concepts") else 130_000)
    assert [other for other, words in OWN_WORDS.items() if words in script] == [kind]
    assert set(re.findall(r"\.icswidget[\w-]*", styles)) == {f".icswidget-{kind}"}
    assert "&" not in styles, "Nesting must be written out for the browsers that the first line names."
    assert "firefox" in script.partition("\n")[0] and "</script" not in script.lower()


def test_options_are_checked_before_the_model_runs():
    model = kit.skip()
    rows = kit.count_rows(model.stem)
    for options, message in (
        ({"targte": 1}, "'targte'.*'target'"),
        ({"target": "dgo", "class_names": ["cat", "dog", "eel"]}, "'dog'"),
        ({"alpha": 5}, "alpha"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            ics.explore(model, X, kit.CONCEPTS, negatives=kit.NEGATIVES, **options)
    with pytest.raises(TypeError, match=r"'repeat'.*'repeats'"):
        ics.compare(model, X, repeat=2)
    assert not rows


def test_setting_a_trait_computes_in_the_cell():
    fitted = kit.explainer(class_names=["cat", "dog", "eel"])
    widget = ics.ConceptWidget(fitted, X, target="cat")
    widget.target, widget.layer, widget.baseline = "eel", "late", X[:1]
    kit.assert_same(widget.result, fitted.explain(X, target=2, layer="late", baseline=X[:1]))
    widget.baseline = X[1:2]
    kit.assert_same(widget.result, fitted.explain(X, target=2, layer="late", baseline=X[1:2]))
    for name, value in (("target", "bat"), ("layer", "nowhere"), ("example", 5)):
        with pytest.raises(ValueError, match=str(value)):
            setattr(widget, name, value)
    assert (widget.target, widget.layer, widget.example, state_of(widget)["target"]) == ("eel", "late", None, 2)


def test_a_request_from_the_view_moves_the_traits_or_shows_its_error():
    widget = ics.ConceptWidget(kit.explainer(), X)
    ask(widget, "explain", target=2, layer="stem", baseline="white")
    assert (widget.target, widget.layer, widget.baseline) == (2, "stem", "white")
    ask(widget, "explain", target=7, layer="stem", baseline="white")
    assert "use 0 to 2" in status_of(widget)["error"]
    assert widget.result.settings["target"] == 2


def test_a_widget_never_shows_a_result_for_old_weights():
    model = kit.skip()
    widget = ics.ConceptWidget(kit.explainer(model), X, target=0)
    widget.target = 1
    model.fc.weight.data *= -1
    with pytest.warns(UserWarning, match="weights changed"):
        widget.target = 0
    kit.assert_same(widget.result, kit.explainer(model).explain(X, target=0))


def test_a_concept_made_of_boxes_is_their_enlarged_crops():
    widget = ics.ConceptWidget(kit.explainer(), kit.noise(12, 5, 2))
    ask(widget, "add", name="corner", boxes=[{"example": i, "edges": [0.5, 0, 1, 0.5]} for i in range(12)])
    crops = torch.nn.functional.interpolate(kit.noise(12, 5, 2)[:, :, :4, 4:], size=8, mode="bilinear")
    torch.testing.assert_close(
        widget.explainer.cav("corner"), kit.explainer(None, {"c": crops}).cav("c"), atol=1e-4, rtol=0
    )
    assert any("cut from the very examples" in note for note in widget.result.notes)


def test_bad_uploads_are_refused_and_change_nothing():
    widget = ics.explore(
        kit.skip(),
        kit.pictures(2, 0),
        {"red": kit.pictures(12, 1, 0)},
        negatives=kit.pictures(20, 2),
        preprocess=kit.to_tensor,
        **kit.FEW,
    )
    for data, message in (
        (base64.b64encode(b"words").decode(), "a.png is damaged"),
        (
            base64.b64encode(bytes(7_400_000)).decode(),
            "a.png is damaged",
        ),  # the limit is on the files, not their base64
        (base64.b64encode(bytes(7_600_000)).decode(), "7.6 MB, over the limit of 7.5 MB"),
    ):
        assert message in ask(widget, "examples", files=[{"name": "a.png", "data": data}])["error"]
    assert len(widget.result.examples) == 2


@pytest.mark.slow
def test_the_first_message_is_small_with_5000_examples_and_30_concepts():
    concepts = {f"concept {i}": kit.noise(10, 100 + i, i % 3) for i in range(30)}
    widget = ics.ConceptWidget(
        kit.explainer(None, concepts, bootstraps=2, permutations=2), kit.noise(5000, 0), correction="none", alpha=0.5
    )
    assert len(json.dumps(widget.get_state(), allow_nan=False)) < 1_000_000
    assert ask(widget, "page", of=[4999])["value"][0]["scores"][29]["value"] == pytest.approx(
        widget.result.local.ics.iat[-1], rel=1e-5
    )
    order = np.frombuffer(base64.b64decode(ask(widget, "order", of="ics/29")["value"]), "<u4")
    assert (np.diff(kit.local(widget.result, "concept 29")[order]) <= 0).all()


def test_csv_keeps_formulas_as_text():
    widget = ics.ConceptWidget(
        kit.explainer(None, {"=1+1": kit.CONCEPTS["red"]}, class_names=["@a", "@b", "@c"]), X, target=0
    )
    rows = list(csv.DictReader(io.StringIO(ask(widget, "csv")["value"])))
    assert {(row["concept"], row["class"]) for row in rows} == {("'=1+1", "'@a")}
    assert [float(row["ics"]) for row in rows] == [widget.result.summary.ics.iat[0], *widget.result.local.ics]


@pytest.mark.parametrize(
    "make",
    [
        lambda model: ics.ConceptWidget(kit.explainer(model), X),
        lambda model: ics.compare(model, X[:1], features=revel.Grid(2), progress=False),
    ],
)
def test_a_still_picture_goes_with_the_widget_and_closing_frees_the_model(make):
    model = kit.skip()
    widget, weights = make(model), weakref.ref(model.fc.weight.untyped_storage())
    assert base64.b64decode(widget._repr_mimebundle_()[0]["image/png"]).startswith(b"\x89PNG")
    assert str(widget) == str(widget.result)
    widget.close()
    del model
    gc.collect()
    assert weights() is None
    assert len(widget.result.summary) == 2


def test_examples_run_in_the_view_add_up_to_a_whole_run():
    widget = ics.compare(kit.skip(), X[:3], features=revel.Grid(2), repeats=2, progress=False)
    settings = {**state_of(widget)["settings"], "features": "Grid(3)", "evaluations": 40}
    assert ask(widget, "estimate", settings=settings, example=2)["value"].endswith(" s")
    assert "above 9" in ask(widget, "estimate", settings={**settings, "evaluations": 9}, example=2)["error"]
    ask(widget, "run", settings=settings, example=2)
    widget.example = 1
    assert state_of(widget)["done"] == [1, 2]
    ask(widget, "run", settings=settings, example=None)
    expected = revel.evaluate(kit.skip(), X[:3], features=revel.Grid(3), evaluations=40, repeats=2, progress=False)
    assert widget.result.scores.equals(expected.scores)


def test_the_estimate_for_a_narrow_table_grows_with_the_budget(monkeypatch):
    """Three columns have only eight masks, whatever the budget."""
    monkeypatch.setattr("icswidget.widgets.revel.session.duration", str)
    widget = ics.compare(torch.nn.Linear(3, 2), torch.ones(2, 3), fill=0, repeats=2, progress=False)
    budgets = [{**state_of(widget)["settings"], "evaluations": budget} for budget in (10, 1000, 10_000)]
    few, some, many = (float(ask(widget, "estimate", settings=each, example=None)["value"]) for each in budgets)
    assert (many - few) / (some - few) == pytest.approx(9990 / 990)
