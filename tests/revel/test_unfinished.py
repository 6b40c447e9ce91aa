"""Finished examples survive whatever stops another, and the result says which are missing."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import icswidget as ics
from icswidget import revel
from tests import kit
from tests.widgets.front import ask, send, until_held

ROWS = np.arange(1.0, 6)[:, None] * np.ones(3)
OPTIONS = {"fill": 0, "output": "logits", "repeats": 2, "progress": False}
WEIGHTS = np.array([1.0, -2, 0.5])
CALLS = {"evaluate": revel.evaluate, "sweep": revel.sweep, "compare": lambda *a, **k: ics.compare(*a, **k).result}


def failing_on(*values):
    """NaN for these examples, but only once their first feature is removed."""
    return lambda x: np.where(np.isin(x[:, 1], values) & (x[:, 0] == 0), np.nan, x @ WEIGHTS)


def assert_holds(result, examples):
    assert result.examples.index.tolist() == examples
    kit.assert_near(result.attributions("SHAP"), ROWS[examples] * WEIGHTS, 1e-9)


@pytest.mark.parametrize("call", CALLS)
def test_the_other_examples_survive_a_nan(call, tmp_path):
    with pytest.warns(UserWarning, match="is missing"):
        result = CALLS[call](failing_on(1, 3), ROWS, **OPTIONS)
    result.save(tmp_path / "saved.ics")
    assert_holds(loaded := ics.load(tmp_path / "saved.ics"), [1, 3, 4])
    assert loaded.notes[0].startswith("This result holds the 3 of 5 examples that were finished. Example 0 is missing.")
    assert loaded.notes[1].startswith("Example 2 is missing. The model returns NaN or infinity for item '2'")
    with pytest.raises(ValueError, match="NaN or infinity for item '0'"):
        CALLS[call](failing_on(1, 2), ROWS[:2], **OPTIONS)


def test_a_model_that_keeps_failing_is_not_run_on_every_example():
    rows = np.arange(1.0, 31)[:, None] * np.ones(3)
    with pytest.warns(UserWarning, match="missing"):
        result = revel.evaluate(failing_on(*range(2, 31)), rows, **OPTIONS)
    assert (
        result.notes[-1] == "Examples 11 to 29 are missing. The run was stopped after 10 examples in a row had failed."
    )


@pytest.mark.parametrize("workers", [0, 1])
def test_a_file_that_is_damaged_during_the_run_is_named_without_its_folder(workers, tmp_path):
    folder = kit.save_folder(tmp_path / "private", kit.pictures(8, 0))

    def preprocess(picture):
        (folder / "06.png").write_bytes(b"no picture")
        return kit.to_tensor(picture)

    options = {"features": revel.Grid(2), "repeats": 1, "preprocess": preprocess, "progress": False}
    with ThreadPoolExecutor(1) as executor, pytest.warns(UserWarning, match="Example 6 is missing"):
        result = revel.evaluate(kit.skip(), folder, executor=executor if workers else None, **options)
    assert result.examples.index.tolist() == [0, 1, 2, 3, 4, 5, 7]
    assert "06.png" in result.notes[0] and "private" not in result.notes[0]


@pytest.mark.slow
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="other workers are slow to start")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_finished_examples_survive_a_dead_worker():
    def model(x):
        if (x == 4).any():
            os._exit(1)
        return failing_on(2)(x)

    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as executor,
        pytest.warns(UserWarning, match="missing"),
    ):
        result = revel.evaluate(model, ROWS, [revel.Shap()], executor=executor, **OPTIONS)
    assert_holds(result, [0, 2])
    assert result.notes[1].startswith("Examples 3 and 4 are missing. The run was stopped by an error. BrokenProcess")


def test_cancel_keeps_the_finished_examples_and_run_does_only_the_rest():
    trap, seen = kit.Trap(), set()

    def model(x):
        seen.update(x.ravel().tolist())
        return trap(x @ WEIGHTS) if (x == 3).any() else x @ WEIGHTS

    widget = ics.compare(model, ROWS, **OPTIONS)
    settings = {**widget._state["settings"], "evaluations": 50}
    trap.set(0)
    answer = send(widget, "run", settings=settings, example=None)
    assert until_held(widget, trap)
    ask(widget, "cancel")
    trap.release()
    assert answer()["cancelled"]
    assert_holds(widget.result, [0, 1])
    assert widget.result.notes[0].endswith("Examples 2 to 4 are missing. The run was cancelled.")
    seen.clear()
    ask(widget, "run", settings=settings, example=None)
    assert 2 not in seen and not widget.result.notes
    pd.testing.assert_frame_equal(widget.result.scores, revel.evaluate(model, ROWS, evaluations=50, **OPTIONS).scores)
