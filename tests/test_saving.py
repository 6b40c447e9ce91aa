import copy
import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn

import icswidget as ics
from icswidget import revel
from tests import kit, released
from tests.discovery import marks
from tests.test_package import python
from tests.widgets.front import state_of

X, DATA = kit.EXAMPLES, Path(__file__).parent / "data"
CONCEPT_TABLES = ("summary", "local", "examples", "draws", "null_draws", "tcav_draws", "similarity")
REVEL_TABLES = ("scores", "null_scores", "missing", "cost", "examples", "summary", "tests")


def assert_round_trip(result, tables, path):
    result.save(path)
    loaded = ics.load(path)
    for name in tables:
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(result, name), check_exact=True)
    assert (loaded.settings, loaded.notes, repr(loaded)) == (result.settings, result.notes, repr(result))
    return loaded


def test_a_concept_result_opens_in_its_widget_with_no_model(tmp_path):
    live = ics.ConceptWidget(
        kit.explainer(None, {"$map": kit.CONCEPTS["red"], "1": kit.CONCEPTS["green"]}), X, labels=[0, 1, 2, 0, 1]
    )
    widget = ics.ConceptWidget(assert_round_trip(live.result, CONCEPT_TABLES, tmp_path / "a"))
    assert (state_of(widget)["items"], state_of(widget)["rows"]) == (state_of(live)["items"], state_of(live)["rows"])
    assert not state_of(widget)["live"]
    with pytest.raises(ValueError, match="no model"):
        widget.baseline = "black"


def test_a_revel_result_opens_in_its_widget_with_no_model(tmp_path):
    live = ics.compare(kit.skip(), X[:2], features=revel.Grid(2), norm="inf", leaf_k=2, progress=False)
    loaded = assert_round_trip(live.result, REVEL_TABLES, tmp_path / "a")
    assert (loaded.explanation(1, "LIME", 3).importance == live.result.explanation(1, "LIME", 3).importance).all()
    for part in ("advice", "explained"):
        assert state_of(ics.RevelWidget(loaded))[part] == state_of(live)[part]
    assert_round_trip(
        revel.sweep(kit.skip(), X[:1], features=[revel.Grid(2)], sigma=[1, 2], progress=False),
        REVEL_TABLES,
        tmp_path / "b",
    )


@pytest.mark.parametrize("pool", ["mean", "none"])
def test_a_loaded_explainer_equals_a_fresh_one(tmp_path, pool):
    fresh = kit.explainer(layers=["late", "pool"], pool=pool)
    fresh.save(tmp_path / "e")
    loaded = ics.ConceptExplainer.load(tmp_path / "e", nn.DataParallel(kit.skip()))
    assert torch.equal(loaded.cav("red", "late", 2), fresh.cav("red", "late", 2))
    for explainer in (fresh, loaded):
        explainer.add_concept("blue", kit.noise(12, 7, 2))
    for options in ({}, {"layer": "late", "baseline": "median"}, {"baseline": "concept_occluding"}):
        kit.assert_same(loaded.explain(X, **options), fresh.explain(X, **options), 1e-6)
    with pytest.warns(UserWarning, match="earlier layer"):
        kit.assert_near(loaded.concept_map(X[0], "red"), fresh.concept_map(X[0], "red"), 1e-6)
    assert [layer["name"] for layer in state_of(ics.ConceptWidget(loaded, X))["layers"]] == ["late", "pool"]
    with pytest.raises(ValueError, match="holds no CAVs for the layer 'stem'"):
        loaded.explain(X, layer="stem")


def test_other_weights_are_refused_on_loading_and_after(tmp_path):
    model = kit.skip()
    kit.explainer(model).save(tmp_path / "e")
    with pytest.raises(ValueError, match="another model"):
        ics.ConceptExplainer.load(tmp_path / "e", kit.skip(seed=1))
    with pytest.raises(ValueError, match=r"ConceptExplainer\.load"):
        ics.load(tmp_path / "e")
    loaded = ics.ConceptExplainer.load(tmp_path / "e", model)
    model.fc.bias.data += 1
    with pytest.raises(ValueError, match="weights changed"):
        loaded.explain(X)


def test_a_newer_format_is_refused(tmp_path):
    kit.explainer().explain(X).save(tmp_path / "present")
    with zipfile.ZipFile(tmp_path / "present") as file:
        newer = json.loads(file.read("manifest.json"))["format"] + 1
    with zipfile.ZipFile(tmp_path / "new", "w") as file:
        file.writestr("manifest.json", json.dumps({"format": newer}))
    with pytest.raises(ValueError, match=rf"version {newer}.*Upgrade"):
        ics.load(tmp_path / "new")


def test_a_save_that_runs_out_of_room_leaves_the_old_file(tmp_path):
    resource = pytest.importorskip("resource")
    result = kit.explainer().explain(X)
    (tmp_path / "a").write_text("old")
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, hard))
    try:
        with pytest.raises(OSError, match="too large"):
            result.save(tmp_path / "a")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_negatives_that_are_texts_of_several_lengths_are_saved(tmp_path):
    """The first has as many tokens as the layer has values, so it could be taken for its own activation."""
    rng = np.random.default_rng(0)

    def texts(lengths, word):
        return ics.Texts(" ".join([word, *rng.choice(marks.WORDS[5:], length - 1)]) for length in lengths)

    model = kit.seeded(
        lambda: nn.Sequential(nn.Embedding(9, 4), kit.Then(nn.Tanh(), lambda y: y.mean(1)), nn.Linear(4, 2))
    )
    praise = texts([6] * 14, "good")
    negatives = texts([4] * 3 + [5, 6, 7] * 9, "a")  # the first may be set aside for the baseline
    fresh = kit.explainer(model, {"praise": praise}, negatives=negatives, preprocess=marks.ids_of)
    fresh.save(tmp_path / "e")
    loaded = ics.ConceptExplainer.load(tmp_path / "e", model, marks.ids_of)
    kit.assert_same(loaded.explain(praise), fresh.explain(praise), 1e-6)
    more = texts([6] * 14, "fine")
    for explainer in (fresh, loaded):
        explainer.add_concept("mild praise", more)
    kit.assert_near(loaded.cav("mild praise"), fresh.cav("mild praise"), 1e-6)


def format_1_model():
    """Weights with no random draw in them, so that every version of torch builds the same model."""
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2))
    for parameter in model.parameters():
        parameter.data = ((torch.arange(parameter.numel()) ** 2 % 13 - 5) / 16).reshape(parameter.shape)
    return model


def test_files_of_format_1_always_open():
    """Never regenerate these files: they stand for what users have saved."""
    expected = json.loads((DATA / "format-1.json").read_text())
    concepts, compared = ics.load(DATA / "format-1-concepts.ics"), ics.load(DATA / "format-1-revel.ics")
    assert concepts.local["ics"].tolist() == expected["ics"]
    assert compared.explanation(0, "SHAP").weights.tolist() == expected["shap"]
    assert state_of(ics.ConceptWidget(concepts))["count"] == state_of(ics.RevelWidget(compared))["count"] == 2
    explainer = ics.ConceptExplainer.load(DATA / "format-1-explainer.ics", format_1_model())
    kit.assert_near(explainer.explain(torch.tensor(expected["examples"]), target=1).local["ics"], expected["ics"])


@settings(
    max_examples=120, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.sampled_from(["concepts", "revel"]), st.data())
def test_a_damaged_file_gives_the_result_or_a_clear_error(tmp_path, kind, data):
    original = DATA / f"format-1-{kind}.ics"
    content = bytearray(original.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    (tmp_path / "hurt.ics").write_bytes(content[: data.draw(st.integers(0, 3 * len(content)))])
    try:
        loaded = ics.load(tmp_path / "hurt.ics")
    except ValueError as error:
        assert "hurt.ics" in str(error) or "GB of memory" in str(error)
    else:
        pd.testing.assert_frame_equal(loaded.summary, ics.load(original).summary)


def test_the_same_weights_in_another_model_are_refused_on_loading_and_after(tmp_path):
    def build(slope):
        return kit.seeded(lambda: nn.Sequential(nn.Flatten(), nn.Linear(192, 8), nn.LeakyReLU(slope), nn.Linear(8, 2)))

    kit.explainer(build(0.01)).save(tmp_path / "e")
    with pytest.raises(ValueError, match="another model, though with these weights"):
        ics.ConceptExplainer.load(tmp_path / "e", build(0.9))
    loaded = ics.ConceptExplainer.load(tmp_path / "e", model := build(0.01))
    loaded.save(tmp_path / "again")
    with pytest.raises(ValueError, match="another model"):
        ics.ConceptExplainer.load(tmp_path / "again", build(0.9))
    model[2].negative_slope = 0.9
    with pytest.raises(ValueError, match="another model"):
        loaded.explain(X)


def test_another_preprocess_for_pictures_is_refused(tmp_path):
    red = kit.pictures(12, 1, 0)
    fresh = kit.explainer(None, {"red": red}, negatives=kit.pictures(20, 3), preprocess=kit.to_tensor)
    fresh.save(tmp_path / "e")
    for other in (ics.datasets.to_tensor, lambda picture: kit.to_tensor(picture).flip(0)):
        with pytest.raises(ValueError, match="another preprocess"):
            ics.ConceptExplainer.load(tmp_path / "e", kit.skip(), other)
    loaded = ics.ConceptExplainer.load(tmp_path / "e", kit.skip(), lambda picture: kit.to_tensor(picture).double())
    kit.assert_same(loaded.explain(red), fresh.explain(red))


def test_a_table_explainer_needs_its_transformer_again(tmp_path):
    table = pd.DataFrame(10 * kit.noise(60, 0, shape=(2,)).numpy(), columns=["a", "b"]).assign(c=list("xyz") * 20)
    encoder = make_column_transformer((OneHotEncoder(), ["c"]), remainder=StandardScaler()).fit(table)
    other = make_column_transformer((OneHotEncoder(), ["c"]), remainder="passthrough").fit(table)
    model = kit.seeded(lambda: nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 2)))
    fresh = kit.explainer(model, {"high": table[table.a > 1]}, negatives=table[table.a < 1], preprocess=encoder)
    fresh.save(tmp_path / "e")
    for wrong in (None, other):
        with pytest.raises(ValueError, match="preprocess= that they were saved with"):
            ics.ConceptExplainer.load(tmp_path / "e", model, wrong)
    kit.assert_same(ics.ConceptExplainer.load(tmp_path / "e", model, encoder).explain(table), fresh.explain(table))


@pytest.mark.parametrize("fill", [np.nan, np.inf])
def test_a_fill_that_is_not_finite_is_saved(tmp_path, fill):
    f, _ = kit.linear_game(4)
    result = kit.on_masks(lambda z: f(np.isfinite(z)), 4, fill=fill)
    result.save(tmp_path / "r")
    np.testing.assert_equal(dict(ics.load(tmp_path / "r").settings), dict(result.settings))


def test_what_a_user_adds_to_a_result_or_sorts_in_place_is_saved(tmp_path):
    compared, concepts = kit.on_masks(kit.linear_game(4)[0], 4), kit.explainer().explain(X)
    compared.scores["model"], compared.scores["rank"], compared.settings["run"] = "cnn", 1, "first"
    assert_round_trip(compared, REVEL_TABLES, tmp_path / "r")
    concepts.summary.sort_index(inplace=True)
    concepts.local.sort_values("ics", inplace=True)
    concepts.save(tmp_path / "c")
    for name in CONCEPT_TABLES:
        pd.testing.assert_frame_equal(
            getattr(ics.load(tmp_path / "c"), name), getattr(kit.explainer().explain(X), name)
        )
    del concepts.summary["ics"]
    with pytest.raises(ValueError, match=r"could not be opened again.*'ics'"):
        concepts.save(tmp_path / "c")


DAYS = pd.date_range("2024-03-30", periods=3)


def on_columns(columns):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=columns)
    model = released.with_weights(nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)))
    return model, rows, ics.ConceptExplainer(model, {"c": rows[:20] + 1}, negatives=rows[20:], **released.FITTING)


@pytest.mark.slow
@pytest.mark.parametrize(
    "columns",
    [
        DAYS,
        DAYS.tz_localize("Europe/Paris"),
        DAYS.date,
        DAYS.to_period("D"),
        DAYS - DAYS[0],
        pd.interval_range(0, 3),
        pd.MultiIndex.from_arrays([["a", "a", "b"], DAYS]),
        pd.Index([0.5, 2, "2"]),
    ],
    ids=lambda columns: f"{type(columns[0]).__name__}",
)
def test_any_usual_column_names_are_saved_and_still_matched(tmp_path, columns):
    model, rows, fresh = on_columns(columns)
    fresh.save(tmp_path / "e")
    loaded = ics.ConceptExplainer.load(tmp_path / "e", model)
    other = copy.deepcopy(model)
    other[1].register_forward_hook(lambda _, __, output: -output)
    with pytest.raises(ValueError, match="another model, though with these weights"):  # the file's own row shows it
        ics.ConceptExplainer.load(tmp_path / "e", other)
    kit.assert_same(loaded.explain(rows[:4]), fresh.explain(rows[:4]), 1e-6)
    with pytest.raises(ValueError, match="in another order"):  # and not missing, so they were matched by name
        loaded.explain(rows.iloc[:4, ::-1])
    assert_round_trip(fresh.explain(rows[:4]), CONCEPT_TABLES, tmp_path / "r")
    assert_round_trip(revel.evaluate(model, rows[:1], background=rows, progress=False), REVEL_TABLES, tmp_path / "c")


def test_column_names_that_no_file_can_hold_are_named(tmp_path):
    with pytest.raises(ValueError, match=r"b'x' is a bytes.*rename"):
        on_columns([b"x", b"y", b"z"])[2].save(tmp_path / "e")
    assert not list(tmp_path.iterdir())


def test_a_format_1_explainer_with_two_levels_of_columns_opens():
    model, rows, fresh = on_columns(pd.MultiIndex.from_tuples([("size", "a"), ("size", "b"), ("age", 1)]))
    loaded = ics.ConceptExplainer.load(DATA / "format-1/two-level-columns-explainer.ics", model)
    kit.assert_same(loaded.explain(rows[:4]), fresh.explain(rows[:4]))


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_saving_over_a_file_keeps_its_permissions_and_the_link_to_it(tmp_path, mode):
    widget = ics.ConceptWidget(kit.explainer(), X)
    (real := tmp_path / "real").touch()
    real.chmod(mode)
    (link := tmp_path / "link").symlink_to("real")
    for save in (widget.result.save, widget.explainer.save, widget.save_html):
        real.write_text("old")
        save(link)
        assert (link.is_symlink(), real.stat().st_mode & 0o777, real.stat().st_size > 1000) == (True, mode, True)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
@pytest.mark.slow
def test_edited_files_give_a_result_or_a_value_error_under_a_memory_cap():
    outcomes = json.loads(python("-m", "tests.fuzzing", "12", cwd=DATA.parent.parent))
    assert set(outcomes) == {"opened", "refused", "bomb refused"}
    assert min(outcomes["opened"], outcomes["refused"]) > 50
