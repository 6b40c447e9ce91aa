"""A saved comparison holds its findings, its rules and what the user added, and nothing that the model never read."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import icswidget as ics
from icswidget import revel
from tests import kit
from tests.revel.rivals import Noisy, on_network
from tests.revel.test_methods import curved_game


def manifest_of(path):
    with zipfile.ZipFile(path) as archive:
        return archive.read("manifest.json").decode()


def edit(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old in manifest_of(path)
    members["manifest.json"] = manifest_of(path).replace(old, new)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.ics"


def test_the_advice_is_the_saved_one_and_one_examples_follows_the_saved_rules(path):
    result = on_network([revel.Shap(), Noisy(revel.Shap(), 1)], 2, 0, evaluations=120)
    result.save(path)
    assert ics.RevelWidget(ics.load(path))._state["explained"]["advice"]["verdict"] == "Prefer SHAP here."
    edit(path, '["least_lead", 0.01]', '["least_lead", 0.999]')
    loaded = ics.load(path)
    assert loaded.advice == result.advice
    assert loaded.preferred == ("SHAP",)
    assert ics.RevelWidget(loaded)._state["explained"]["advice"]["verdict"] != "Prefer SHAP here."


def test_a_sweep_keeps_its_advice_on_budgets(path):
    options = {"fill": 0, "output": "logits", "repeats": 2, "progress": False}
    swept = revel.sweep(curved_game(8), np.ones((1, 8)), evaluations=[40, 256], **options)
    swept.save(path)
    edit(path, '["least_lead", 0.01]', '["least_lead", 0.999]')
    loaded = ics.load(path)
    assert (loaded.advice, loaded.preferred) == (swept.advice, swept.preferred)


def test_tables_that_were_sorted_or_added_to_come_back_so(path):
    result = on_network(None, 3, 0, repeats=1, leaf_k=1, sharpness=5)
    attributions = result.attributions("SHAP")
    assert "the 1 largest features do not bring the probability to 0.5" in set(result.missing.reason)
    result.missing.sort_values("reason", inplace=True, ignore_index=True)
    result.missing["checked"] = True
    result.examples.sort_index(ascending=False, inplace=True)
    result.save(path)
    loaded = ics.load(path)
    pd.testing.assert_frame_equal(loaded.missing, result.missing)
    pd.testing.assert_frame_equal(loaded.examples, result.examples)
    pd.testing.assert_frame_equal(loaded.attributions("SHAP"), attributions)
    assert "there is only one repeat" not in manifest_of(path)


def test_a_column_that_the_model_never_reads_is_not_saved(path):
    rows = pd.DataFrame({"age": np.arange(20.0), "name": [f"person {i}" for i in range(20)]})
    result = kit.exact_shap(lambda table: table.age.to_numpy(), rows[7:8], background=rows, output="logits")
    assert "person 7" in result.to_shap("SHAP").data
    result.save(path)
    assert "person" not in manifest_of(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("data:image/png;base64,", "photo.png?"),
        ('["preferred", [', '["preferred", ["another", '),
        ('"equals_fill"', '"unknown"'),
        ('["examples", 1]', '["examples", null]'),
    ],
)
def test_a_damaged_picture_decision_or_note_is_refused(path, old, new):
    x = kit.noise(1, 0).clone()
    x[..., :4, 4:] = 0
    revel.evaluate(kit.skip(), x, features=revel.Grid(2), fill=0, repeats=1, progress=False).save(path)
    edit(path, old, new)
    with pytest.raises(ValueError, match="damaged"):
        ics.load(path)


@pytest.mark.parametrize("version", [2, 8])
def test_a_format_that_was_never_released_is_refused(path, version):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format": version, "kind": "revel result", "content": []}))
    with pytest.raises(ValueError, match=f"format version {version}, which only a development version"):
        ics.load(path)
