"""Single cases of the rule for state. test_machines.py tries whole sequences."""

import base64
import io
import time

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import icswidget as ics
from icswidget import revel
from tests import kit
from tests.test_changes import folders, on_folders  # noqa: F401
from tests.test_ownership import draw, seed_all
from tests.widgets.front import ask, is_busy, outdated, send, state_of, status_of, until_held

X, RADAR = kit.EXAMPLES, {"features": revel.Grid(2), "repeats": 2, "progress": False}
pytestmark = pytest.mark.filterwarnings("ignore:The model's weights changed")


@pytest.fixture
def trap():
    yield (made := kit.Trap())
    made.release()


def as_file(picture):
    picture.save(stream := io.BytesIO(), "png")
    return {"name": "new.png", "data": base64.b64encode(stream.getvalue()).decode()}


def test_run_after_training_uses_the_new_weights_and_statistics():
    widget = ics.compare(model := kit.skip(), X[:2], **RADAR)
    assert outdated(widget) is None
    kit.train(model)
    assert "model" in outdated(widget)
    ask(widget, "run", settings={**state_of(widget)["settings"], "features": "Grid(3)"}, example=None)
    kit.assert_near(widget.result.examples.probability, model(X[:2]).softmax(1).amax(1).detach(), 1e-5)
    assert outdated(widget) is None
    (earlier,) = state_of(widget)["earlier"]
    ask(widget, "show", name=earlier["name"])
    assert (widget.result.settings["features"], outdated(widget)) == (
        "Grid(2)",
        "These results are from before the model or the data changed.",
    )


def test_a_function_is_watched_without_being_called():
    model, calls, gain = kit.skip(), [], [1.0]
    widget = ics.compare(lambda x: calls.append(1) or gain[0] * model(x), X[:1], **RADAR)
    gain[0], before = 2.0, len(calls)
    assert (outdated(widget), len(calls)) == (None, before)
    assert "Refresh" in ask(widget, "whatif", example=0, off=[0], target=0)["error"]
    assert outdated(widget)
    widget.refresh()
    kit.assert_near(widget.result.examples.probability, (2 * model(X[:1])).softmax(1).amax(1).detach(), 1e-5)
    assert outdated(widget) is None
    kit.train(model)
    before = len(calls)
    assert (bool(outdated(widget)), len(calls)) == (True, before)


def test_a_model_behind_a_method_is_watched_down_to_its_batch_norms():
    class Predictor:
        model = None

        def predict(self, x):
            return self.model(x)

    predictor = Predictor()
    predictor.model = kit.skip()
    widget = ics.compare(predictor.predict, X[:1], **RADAR)
    assert outdated(widget) is None
    predictor.model.norm.running_var.mul_(2)
    assert outdated(widget)


def test_a_refitted_estimator_and_an_edited_table_are_noticed():
    table = pd.DataFrame(kit.noise(40, 0, shape=(3,)).numpy(), columns=list("abc"))
    model, rows = make_pipeline(StandardScaler(), LogisticRegression()).fit(table, table.a > 0), table[:2].copy()
    widget = ics.compare(model, rows, background=table, progress=False)
    rows["predicted"] = model.predict(rows)
    assert outdated(widget) is None
    for change, word in (
        (lambda: model.fit(table, table.b > 0), "model"),
        (lambda: rows.update(-rows[["b"]]), "examples"),
    ):
        change()
        assert word in outdated(widget)
        widget.refresh()
        assert widget.result.scores.equals(
            revel.evaluate(model, rows[list("abc")], background=table, progress=False).scores
        )


def test_a_check_does_not_run_the_users_hooks():
    rows = kit.count_rows((model := kit.skip()).stem)
    widget = ics.ConceptWidget(kit.explainer(model), X)
    rows.clear()
    assert (outdated(widget), rows) == (None, [])


def test_layers_and_maps_never_mix_new_weights_with_old_bars():
    widget = ics.ConceptWidget(kit.explainer(model := kit.skip(), layers=["late", "pool"]), X)
    kit.train(model)
    for reply in (ask(widget, "grid"), ask(widget, "maps", of=0)):
        assert "Press Refresh" in reply["error"]


def test_the_layers_keep_the_bars_order_when_the_explainer_changes():
    fitted = kit.explainer(layers=["late", "pool"])
    widget, expected = ics.ConceptWidget(fitted, X, target=0), fitted.explain(X, target=0, layer="late").summary.ics
    fitted.remove_concept("red")
    fitted.add_concept("red", kit.CONCEPTS["red"])
    assert [cell["value"] for cell in ask(widget, "grid")["value"][0]["cells"]] == pytest.approx(list(expected), 1e-5)
    assert "concepts have changed" in outdated(widget)


def test_refresh_reads_the_folders_again_and_labels_follow_their_files(folders):  # noqa: F811
    widget = ics.ConceptWidget(on_folders(folders), folders["examples"], target=0, labels=[0, 1, 2])
    widget.example = 2
    kit.pictures(1, 9, 1)[0].save(folders["red"] / "03.png")
    assert "'03.png' of the concept 'red'" in outdated(widget)
    widget.target = 1
    assert outdated(widget)
    (folders["examples"] / "00.png").unlink()
    widget.refresh()
    kit.assert_same(widget.result, on_folders(folders).explain(folders["examples"], target=1), 1e-6)
    assert (outdated(widget), widget.example, widget.result.examples.label.tolist()) == (None, 1, [1, 2])
    kit.pictures(1, 9)[0].save(folders["random"] / "more.png")
    assert "negatives" in outdated(widget)


def test_labels_follow_items_that_move_and_are_read_again_when_they_came_with_them():
    items, x, y = list(X[:3]), X.clone(), np.array([0, 1, 2, 0, 1])
    listed, paired = (
        ics.ConceptWidget(kit.explainer(), items, labels=[0, 1, 2]),
        ics.ConceptWidget(kit.explainer(), (x, y)),
    )
    items.reverse()
    y[0] = 2
    for widget, expected in ((listed, [2, 1, 0]), (paired, [2, 1, 2, 0, 1])):
        assert outdated(widget)
        ask(widget, "refresh")
        assert widget.result.examples.label.tolist() == expected


class Rows(torch.utils.data.Dataset):
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index] + 0 * np.random.rand()


@pytest.mark.parametrize("rows", [-X[:3], X[:2], X], ids=["edited", "shorter", "longer"])
def test_refresh_reads_a_dataset_again(rows):
    widget = ics.ConceptWidget(kit.explainer(), dataset := Rows(X[:3]), target=0)
    dataset.rows = rows
    assert outdated(widget)
    ask(widget, "refresh")
    kit.assert_same(widget.result, kit.explainer().explain(rows, target=0))


def test_deleted_examples_leave_the_widget_working_and_marked(folders):  # noqa: F811
    files = sorted(folders["examples"].iterdir())
    widget, expected = (
        ics.ConceptWidget(on_folders(folders), files),
        on_folders(folders).explain(files, target=2, layer="stem"),
    )
    files[1].unlink()
    ask(widget, "explain", target=2, layer="stem")
    kit.assert_same(widget.result, expected)
    assert "01.png" in outdated(widget)


def test_an_observer_may_answer_one_change_with_another():
    widget = ics.ConceptWidget(kit.explainer(), X, target=0)
    widget.observe(lambda _: setattr(widget, "baseline", "black"), "target")
    ask(widget, "explain", target=1)
    assert (widget.baseline, widget.result.settings["baseline"], widget.target) == ("black", "black", 1)


def test_overwritten_examples_and_baselines_are_read_again_with_the_next_change():
    x, start = X.clone(), X[:1].clone()
    widget = ics.ConceptWidget(kit.explainer(), x, target=0, baseline=start)
    start.neg_()
    assert "baseline" in outdated(widget)
    x.neg_()
    with pytest.warns(UserWarning, match="examples changed"):
        widget.target = 1
    kit.assert_same(widget.result, kit.explainer().explain(x, target=1, baseline=start), 1e-6)
    assert outdated(widget) is None


@pytest.mark.parametrize("request_", [("add", {"name": "new", "examples": [0, 1, 2]}), ("remove", {"name": "red"})])
def test_maps_work_after_a_cancelled_edit(trap, request_):
    widget = ics.ConceptWidget(kit.explainer(kit.Then(kit.skip(), trap)), X)
    trap.set(1)
    answer = send(widget, request_[0], **request_[1])
    assert until_held(widget, trap)
    ask(widget, "cancel")
    trap.release()
    assert answer()["cancelled"]
    assert (len(ask(widget, "maps", of=0)["value"]["values"]), outdated(widget)) == (2, None)


def test_changes_from_the_view_and_from_python_compose_in_order(trap, folders):  # noqa: F811
    widget = ics.ConceptWidget(on_folders(folders, kit.Then(kit.skip(), trap)), folders["examples"], target=0)
    trap.set(0)
    send(widget, "explain", target=2)
    send(widget, "examples", files=[as_file(kit.pictures(1, 9)[0])])
    send(widget, "rename", name="nothing", to="fails")
    send(widget, "rename", name="red", to="rose")
    trap.release()
    widget.baseline = "white"
    assert (widget.target, widget.baseline, widget.example, widget.explainer.concepts) == (2, "white", 3, ["rose"])
    assert "no concept 'nothing'" in status_of(widget)["error"]
    examples = [*kit.pictures(3, 4, 0), *kit.pictures(1, 9)]
    kit.assert_same(widget.result, on_folders(folders).explain(examples, target=2, baseline="white"))


def test_a_refit_keeps_the_note_that_a_concept_was_cut_from_the_examples():
    widget = ics.ConceptWidget(kit.explainer(model := kit.skip()), kit.noise(12, 5, 2))
    ask(widget, "add", name="corner", boxes=[{"example": i, "edges": [0.5, 0, 1, 0.5]} for i in range(12)])
    kit.train(model)
    widget.refresh()
    assert any("'corner' was cut from the very examples" in note for note in widget.result.notes)


@pytest.mark.parametrize(("cancel", "features"), [(False, "Grid(3)"), (True, "Grid(2)")])
def test_an_export_waits_for_the_run_outlasts_its_cancel_and_names_its_settings(trap, cancel, features):
    widget = ics.compare(kit.Then(kit.skip(), trap), X[:1], **RADAR)
    trap.set(1)
    send(widget, "run", settings={**state_of(widget)["settings"], "features": "Grid(3)"}, example=0)
    table, page = send(widget, "csv"), send(widget, "html")
    assert until_held(widget, trap)
    if cancel:
        ask(widget, "cancel")
    trap.release()
    rows = pd.read_csv(io.StringIO(table()["value"])).query("not shuffled and feature.isna()")
    assert (set(rows.features), set(rows.evaluations), widget.result.settings["features"]) == (
        {features},
        {200},
        features,
    )
    np.testing.assert_allclose(rows.conciseness, widget.result.scores.conciseness)
    assert page()["value"].startswith("<!doctype html>")


def test_a_saved_result_opens_on_an_example_that_it_has(tmp_path):
    widget = ics.compare(kit.skip(), X, **RADAR)
    ask(widget, "run", settings={**state_of(widget)["settings"], "features": "Grid(3)"}, example=3)
    widget.result.save(tmp_path / "one.ics")
    opened = ics.RevelWidget(ics.load(tmp_path / "one.ics"))
    assert (opened.example, [item["index"] for item in state_of(opened)["items"]]) == (3, [3])
    with pytest.raises(ValueError, match="no model"):
        opened.example = 1
    assert opened.example == 3


class Noisy(nn.Module):
    def forward(self, logits):
        return nn.functional.dropout(logits, 0.1, training=True)


@pytest.mark.filterwarnings("ignore:The model is not deterministic")
@pytest.mark.parametrize("last", [nn.Identity, Noisy])
def test_a_job_leaves_the_next_cells_seeded_draws_alone(last):
    widget = ics.compare(model := nn.Sequential(kit.skip(), last()), X[:2], **RADAR)
    model[0].fc.bias.data += torch.arange(3)
    seed_all()
    answer, drawn = (
        send(widget, "run", settings={**state_of(widget)["settings"], "features": "Grid(4)"}, example=None),
        [],
    )
    while is_busy(widget):
        drawn.append(draw())
        time.sleep(0.0005)
    assert "value" in answer()
    drawn.append(draw())
    seed_all()
    assert drawn == [draw() for _ in drawn]
