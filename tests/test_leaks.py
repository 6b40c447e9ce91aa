"""Pages and files hold only what the model read and the view needs."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from torch import nn

import icswidget as ics
from tests import kit, swatches

RNG, READ = np.random.default_rng(0), ["age", "debt", "years", "rent"]
PEOPLE = pd.DataFrame(RNG.normal(size=(120, 4)), columns=READ)
LABELS = (PEOPLE["age"] + PEOPLE["debt"] > 0).astype(int)
PEOPLE = PEOPLE.assign(
    who=[f"Secret{number}" for number in range(120)], outcome=np.where(LABELS, "SecretYes", "SecretNo"), pin=987654
)
NET = kit.seeded(lambda: nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2)))
KEEP = make_column_transformer(("passthrough", READ)).fit(PEOPLE)
CONCEPTS = {"old": ics.Concept(PEOPLE[LABELS == 1][:12], PEOPLE[LABELS == 0][:12]), "rent": ics.Edit({"rent": 0.0})}


def by_name(row):
    return torch.tensor(row.drop(["who", "outcome", "pin"]).to_numpy(float)).float()


def contents(path):
    """A saved file's text, and its arrays."""
    with zipfile.ZipFile(path) as archive:
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if name.endswith(".npy")]
        texts = [archive.read(name).decode() for name in archive.namelist() if not name.endswith(".npy")]
    texts += [str(array.tolist()) for array in arrays if array.dtype.kind in "SU"]
    return "".join(texts), arrays


def assert_no_secret(thing, path):
    if hasattr(thing, "save_html"):
        thing.save_html(path)
        text = path.read_text().partition('id="icswidget-snapshot"')[2]
    else:
        thing.save(path)
        text, arrays = contents(path)
        assert not any((array == 987654).any() for array in arrays if array.dtype.kind in "if")
    assert "debt" in text and "Secret" not in text and "987654" not in text and "987,654" not in text


@pytest.mark.parametrize("preprocess", [KEEP, by_name])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_columns_that_preprocess_drops_are_in_no_page_or_file(preprocess, tmp_path):
    options = {"preprocess": preprocess, "progress": False}
    given = ics.explore(NET, PEOPLE[:6], CONCEPTS, negatives=PEOPLE[:15], target=1, bootstraps=4, **options)
    found = ics.explore(NET, PEOPLE[:24], n=2, target=1, **options)
    audit = ics.audit(NET, PEOPLE[:24], labels=LABELS[:24], n=2, **options)
    assert len(found.found) == 2 and all("concept 1" in audit.result.of_class(label).summary.index for label in (0, 1))
    compared = ics.compare(NET, PEOPLE[:2], background=PEOPLE[:3], repeats=1, evaluations=20, **options)
    shared = [given, found, audit, compared]
    for thing in (*shared, *(widget.result for widget in shared), ics.quiz(given.result), given.explainer, found.found):
        assert_no_secret(thing, tmp_path / "out")
    given.explainer.save(tmp_path / "out")
    again = ics.ConceptExplainer.load(tmp_path / "out", NET, preprocess).explain(PEOPLE[:6], target=1)
    np.testing.assert_allclose(again.summary["effect"], given.result.summary["effect"], atol=1e-6)


@pytest.mark.parametrize("wrapped", [False, True])
def test_columns_that_the_model_itself_drops_are_in_no_page(wrapped, tmp_path):
    fitted = make_pipeline(KEEP, LogisticRegression()).fit(PEOPLE, LABELS)
    model = (lambda rows: fitted.predict_proba(rows)) if wrapped else fitted
    widget = ics.compare(model, PEOPLE[:2], background=PEOPLE[:9], fill="mean", repeats=1, progress=False)
    for thing in (widget, widget.result):
        assert_no_secret(thing, tmp_path / "out")
    np.testing.assert_array_equal(widget.result.to_shap("SHAP").data[:, :4].astype(float), PEOPLE[READ][:2])


def test_the_paths_that_a_row_names_are_in_no_page_or_file(tmp_path):
    files = [f"SecretClass/{place}.png" for place in range(12)]
    root = swatches.save(tmp_path, swatches.pictures([0, 1] * 6), files)
    table = pd.DataFrame({"path": [str(root / file) for file in files], "debt": np.linspace(0.5, 1, 12)})

    def opened(row):
        return swatches.to_tensor(Image.open(row["path"])) * row["debt"]

    widget = ics.explore(swatches.model(2), table, {"debt": ics.Edit({"debt": 0.1})}, preprocess=opened, progress=False)
    for thing in (widget, widget.result, widget.explainer, ics.quiz(widget.result)):
        assert_no_secret(thing, tmp_path / "out")
    assert "7.png" not in (tmp_path / "out").read_text()


def rows_in(path, table):
    """How many of the table's rows stand in one of the file's arrays."""
    arrays = [array for array in contents(path)[1] if array.ndim == 2 and array.shape[1] == table.shape[1]]
    return sum(any(np.isclose(array, row, atol=1e-6).all(1).any() for array in arrays) for row in table.to_numpy())


def test_a_saved_explainer_holds_no_rows_of_the_data(tmp_path):
    rows, linear = PEOPLE[READ], kit.seeded(lambda: nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 2)))
    ics.explore(NET, rows, n=2, target=1, progress=False).explainer.save(tmp_path / "found")
    fitted = ics.ConceptExplainer(linear, {"old": rows[LABELS == 1]}, negatives=rows[LABELS == 0], **kit.FEW)
    fitted.save(tmp_path / "linear")
    assert rows_in(tmp_path / "found", rows) == rows_in(tmp_path / "linear", rows) == 0
    loaded = ics.ConceptExplainer.load(tmp_path / "linear", linear)
    kit.assert_same(loaded.explain(rows[:5]), fitted.explain(rows[:5]))
    with pytest.raises(ValueError, match="does not hold its negatives"):
        loaded.add_concept("indebted", rows[rows["debt"] > 1])
    loaded.add_concept("indebted", ics.Concept(rows[rows["debt"] > 0], rows[rows["debt"] < 0]))


def test_a_saved_edit_holds_a_columns_distribution_and_none_of_its_values(tmp_path):
    rows = pd.DataFrame(RNG.normal(size=(600, 4)), columns=READ)
    fitted = ics.ConceptExplainer(NET, {"debt": ics.edits.ShuffleColumn("debt", rows + 2)}, progress=False)
    expected = fitted.explain(rows, target=1).summary.loc["debt"]
    fitted.save(tmp_path / "e")
    text = contents(tmp_path / "e")[0]
    assert not any(repr(value) in text for value in (rows["debt"] + 2).tolist())
    found = ics.ConceptExplainer.load(tmp_path / "e", NET).explain(rows, target=1).summary.at["debt", "effect"]
    assert abs(expected["effect"]) > 0.02 and expected["effect_low"] < found < expected["effect_high"]


def test_saved_annotations_keep_neither_their_order_nor_the_names_of_other_columns(tmp_path):
    rows = PEOPLE[READ]
    table = pd.DataFrame({"tenant": rows["rent"] > 0, "Secret illness": RNG.random(120) < 0.5})
    fitted = ics.ConceptExplainer(NET, {"tenant": ics.Annotations(rows, table)["tenant"]}, **kit.FEW)
    fitted.save(tmp_path / "e")
    text, arrays = contents(tmp_path / "e")
    assert "Secret" not in text and not any(np.array_equal(array, table.to_numpy()) for array in arrays)
    kit.assert_same(ics.ConceptExplainer.load(tmp_path / "e", NET).explain(rows[:30]), fitted.explain(rows[:30]))


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_columns_that_a_pipeline_drops_are_in_no_audit_or_exploration(as_function, tmp_path):
    rows = PEOPLE.assign(notes=[f"Secret words about {number} and {label}" for number, label in enumerate(LABELS)])
    pipeline = make_pipeline(make_column_transformer(("passthrough", READ)), LogisticRegression()).fit(rows, LABELS)

    def checking(table):
        if (table["age"] != rows["age"][table.index]).any():
            raise ValueError(f"Odd rows: {table.to_dict()}")
        return pipeline.predict_proba(table)

    model = checking if as_function else pipeline
    audit = ics.audit(model, rows, labels=LABELS, progress=False)
    assert ("ValueError" in " ".join(audit.result.not_tested)) == as_function
    explored = ics.explore(model, rows[:20], {"rent": ics.Edit({"rent": 0.0})}, progress=False)
    for thing in (audit, audit.result, explored, explored.result):
        assert_no_secret(thing, tmp_path / "shared")
