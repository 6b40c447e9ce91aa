"""`explore` and `ConceptExplainer` on models whose layers cannot be read."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from torch import nn

import icswidget as ics
from tests.widgets.front import ask, follows_the_protocol, state_of

NO_SMOKING = {"smoking": ics.edits.SetColumn("smokes", 0)}


def people(n, seed):
    rng = np.random.default_rng(seed)
    columns = {"age": rng.normal(45, 12, n), "sex": rng.choice(["f", "m"], n), "smokes": rng.integers(0, 2, n)}
    return pd.DataFrame(columns, index=1000 * seed + np.arange(n))


def fitted(classifier):
    rows = people(500, 0)
    odds = (rows["age"] - 45) / 12 + 2 * rows["smokes"] - (rows["sex"] == "f") - 0.5
    is_ill = np.random.default_rng(9).random(len(rows)) < expit(odds)
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["sex"]), remainder="passthrough")
    return make_pipeline(encoder, classifier).fit(rows, np.where(is_ill, "ill", "well"))


@pytest.fixture(scope="module")
def pipeline():
    return fitted(LogisticRegression())


def falls(model, rows, **values):
    return model.predict_proba(rows)[:, 0] - model.predict_proba(rows.assign(**values))[:, 0]


def annotated(rows):
    return ics.Annotations(rows, pd.DataFrame({"smoker": rows["smokes"] == 1, "woman": rows["sex"] == "f"}))


def has_note(result, words):
    return any(words in note for note in result.notes)


def test_an_edit_is_measured_and_what_needs_a_layer_is_not_tested(pipeline):
    rows = people(40, 1)
    concepts = {
        **NO_SMOKING,
        "old": rows[rows["age"] > 50],
        "both": ics.Concept(rows[:10], edit=ics.edits.SetColumn("sex", "m")),
    }
    result = ics.explore(pipeline, rows, concepts, target="ill").result
    local = result.local["effect"].unstack()
    np.testing.assert_allclose(local["smoking"], falls(pipeline, rows, smokes=0), atol=1e-9)
    np.testing.assert_allclose(local["both"], falls(pipeline, rows, sex="m"), atol=1e-9)
    assert result.summary["evidence"].tolist() == ["measured", "none", "measured"]
    assert result.summary[["ics", "tcav"]].isna().all(axis=None) and local["old"].isna().all()
    assert (result.summary["verdict"] == "not_tested").all()
    assert has_note(result, "There is no test of 'old'")


def test_workers_give_the_same_effects(pipeline):
    rows = people(20, 1)
    with ThreadPoolExecutor(2) as executor:
        result = ics.ConceptExplainer(pipeline, NO_SMOKING).explain(rows, target="ill", executor=executor)
    np.testing.assert_allclose(result.local["effect"], falls(pipeline, rows, smokes=0), atol=1e-9)


def test_two_classes_that_a_tree_both_rules_out_are_not_compared():
    rows = pd.DataFrame({"smokes": [0, 1, 2] * 3})
    tree = DecisionTreeClassifier().fit(rows, rows["smokes"])
    with pytest.raises(ValueError, match="Leave out versus"):
        ics.explore(tree, rows, NO_SMOKING, target=0, versus=1)


def test_a_category_that_the_pipeline_would_ignore_is_refused(pipeline):
    with pytest.raises(ValueError, match="male"):
        ics.explore(pipeline, people(10, 1), {"sex": ics.edits.SetColumn("sex", "male")})


def test_annotated_examples_have_their_own_annotations(pipeline):
    rows = people(300, 1)
    examples = rows.iloc[::-3]
    result = ics.ConceptExplainer(pipeline, annotated(rows)).explain(examples, target="ill")
    local = result.local["effect"].unstack()
    np.testing.assert_allclose(local["smoker"], falls(pipeline, examples, smokes=0), atol=0.04)
    assert (local["smoker"][examples["smokes"].to_numpy() == 0] == 0).all()
    assert result.summary.at["smoker", "evidence"] == "adjusted"
    assert not has_note(result, "Annotations are lacking")


@pytest.mark.parametrize("chosen", ["age > 0", "smokes == 1", "smokes == 0"])
def test_other_rows_are_judged_by_their_columns(pipeline, chosen):
    examples = people(120, 2).query(chosen)
    result = ics.ConceptExplainer(pipeline, annotated(people(300, 1))).explain(examples, target="ill")
    row = result.summary.loc["smoker"]
    truth = falls(pipeline, examples, smokes=0).mean()
    assert row["effect"] == pytest.approx(truth, abs=0.03)
    assert row["effect_low"] <= truth <= row["effect_high"]
    assert has_note(result, "judged from their columns")


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_with_only_the_output_to_go_by_the_interval_allows_for_chosen_examples(share):
    rng = np.random.default_rng(0)

    def model(texts):
        return expit([float(text.split()[0]) + 1.5 * ("tasty" in text) for text in texts])

    def reviews(has):
        return [f"{rng.normal():.4f} {'tasty ' * int(tasty)}soup" for tasty in has]

    has = rng.random(400) < 0.5
    examples = reviews(rng.random(150) < share)
    explainer = ics.ConceptExplainer(model, ics.Annotations(reviews(has), {"taste": has}))
    row = explainer.explain(examples, target=1).summary.loc["taste"]
    truth = np.mean(model(examples) - model([text.replace("tasty", "") for text in examples]))
    assert row["effect_low"] <= truth <= row["effect_high"]
    assert (row["effect_low"] > 0) == (share > 0)


def test_a_tree_that_is_sure_of_everything_gets_an_adjusted_effect():
    tree = fitted(DecisionTreeClassifier(random_state=0))
    rows = people(400, 1)
    row = ics.ConceptExplainer(tree, annotated(rows)).explain(rows, target="ill").summary.loc["smoker"]
    assert row["effect"] == pytest.approx(falls(tree, rows, smokes=0).mean(), abs=0.05)
    assert row["effect_low"] < row["effect"] < row["effect_high"]


def test_with_no_concepts_each_column_is_drawn_from_the_negatives(pipeline):
    rows = people(30, 1)
    donor = pd.DataFrame({"age": [20.0] * 3, "sex": "m", "smokes": 0})
    result = ics.explore(pipeline, rows, negatives=donor, target="ill").result
    for column, value in donor.iloc[0].items():
        assert result.summary.at[column, "effect"] == pytest.approx(falls(pipeline, rows, **{column: value}).mean())
    assert has_note(result, "No concepts could be found") and not has_note(result, "largely cancel")


def test_a_wide_table_keeps_the_columns_that_matter_and_says_so():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 33))).add_prefix("x")
    result = ics.explore(lambda table: expit(table["x32"].to_numpy()), rows).result
    assert len(result.summary) == 30 and result.summary.index[0] == "x32"
    assert has_note(result, "Of the 33 columns") and has_note(result, "largely cancel")


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
def test_torchscript_gets_the_ready_made_edits_of_pictures():
    if not hasattr(torch.jit, "script"):
        pytest.skip("this torch no longer makes TorchScript")
    rng = np.random.default_rng(0)
    module = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))
    module.load_state_dict({"2.weight": torch.tensor([[4.0, 0, -4], [0, 1, 0]]), "2.bias": torch.zeros(2)})
    pictures = [Image.new("RGB", (32, 32), tuple(colour)) for colour in rng.integers(0, 256, (6, 3)).tolist()]

    def prepare(picture):
        return torch.tensor(np.array(picture.convert("RGB"))).permute(2, 0, 1) / 255

    def outputs(some):
        return module(torch.stack([prepare(picture) for picture in some])).softmax(1)[:, 0].detach().numpy()

    concepts = {"colour": ics.edits.Greyscale(), "red": ics.Phrase("red", pictures)}
    expected = outputs(pictures) - outputs([picture.convert("L") for picture in pictures])
    for given in (None, concepts):
        result = ics.explore(torch.jit.script(module), pictures, given, target=0, preprocess=prepare).result
        np.testing.assert_allclose(result.local["effect"].unstack()["colour"], expected, atol=0.005)
    assert has_note(result, "There is no test of 'red'")


def test_independent_labels():
    rows = np.random.default_rng(0).normal(size=(20, 3))
    explainer = ics.ConceptExplainer(lambda x: 2 * x, {"second": ics.edits.SetColumn(1, 0)})
    result = explainer.explain(rows, target=1, labels=(rows > 0).astype(int))
    np.testing.assert_allclose(result.local["effect"], expit(2 * rows[:, 1]) - 0.5, atol=1e-6)


def test_the_widget_changes_class_adds_edits_follows_the_model_and_is_saved(tmp_path):
    model = fitted(LogisticRegression())
    rows = people(60, 1)
    widget = ics.explore(model, rows, {**annotated(rows), **NO_SMOKING}, target="ill")
    follows_the_protocol(widget)
    state = state_of(widget)
    assert (state["layer"], state["finding"], state["phrases"], widget.explainer.layers) == ("", None, None, [])
    assert "value" in ask(widget, "measure", name="sex", column=1, value="m")
    assert "value" in ask(widget, "omit", example=0, of=state_of(widget)["key"])
    assert ask(widget, "detail", of=0)["value"]["items"]
    for op, args in {"add": {"name": "some", "examples": [0, 1, 2]}, "find": {"count": 3}, "grid": {}}.items():
        assert "needs a torch.nn.Module" in str(ask(widget, op, **args))
    widget.target = "well"
    assert widget.result.summary.at["sex", "effect"] == pytest.approx(-falls(model, rows[1:], sex="m").mean())

    model.fit(rows, np.where(rows["smokes"] == 0, "ill", "well"))
    widget.refresh()
    truth = -falls(model, rows[1:], smokes=0).mean()
    assert widget.result.summary.at["smoking", "effect"] == pytest.approx(truth)
    assert widget.result.summary.at["smoker", "effect"] == pytest.approx(truth, abs=0.02)

    widget.result.save(tmp_path / "result.ics")
    loaded = ics.load(tmp_path / "result.ics")
    pd.testing.assert_frame_equal(loaded.summary, widget.result.summary)
    assert loaded.notes == widget.result.notes
    ics.ConceptWidget(loaded).save_html(tmp_path / "loaded.html")
    widget.save_html(tmp_path / "page.html")
    assert "smoking" in (tmp_path / "page.html").read_text()


def test_refresh_sees_a_change_of_a_function_that_spares_the_first_example():
    weight = [1.0]
    rows = pd.DataFrame({"smokes": [0, 1, 1]})
    widget = ics.explore(lambda table: expit(weight[0] * table["smokes"].to_numpy()), rows, NO_SMOKING, target=1)
    weight[0] = 3.0
    widget.refresh()
    np.testing.assert_allclose(widget.result.local["effect"], expit([0, 3, 3]) - 0.5)


def test_what_asks_for_a_layer_is_refused_with_a_remedy(pipeline, tmp_path):
    rows = people(20, 1)
    explainer = ics.ConceptExplainer(pipeline, NO_SMOKING)
    calls = [
        ("Leave out layer=", lambda: ics.explore(pipeline, rows, layer="late")),
        ("Leave out layer=", lambda: ics.ConceptExplainer(pipeline, NO_SMOKING, layers=["late"])),
        ("Leave out layer=", lambda: explainer.explain(rows, layer="late")),
        ("cache_dir.*Leave it out", lambda: ics.explore(pipeline, rows, cache_dir=tmp_path)),
        ("Leave out n", lambda: ics.explore(pipeline, rows, n=4)),
        ("ics.explore measures", lambda: ics.discover(pipeline, rows)),
        ("Call explain", lambda: explainer.explain_layers(rows)),
        ("Call explain", lambda: explainer.cav("smoking")),
        ("Call explain", lambda: explainer.concept_map(rows[:1], "smoking")),
        ("Save the result", lambda: explainer.save(tmp_path / "explainer.ics")),
    ]
    for remedy, call in calls:
        with pytest.raises(TypeError, match=f"(?=.*needs a torch.nn.Module).*{remedy}"):
            call()
