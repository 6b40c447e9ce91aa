"""Estimators with a threshold, ONNX Runtime sessions, and functions whose outputs name their classes."""

import io

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from onnx import TensorProto, helper
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import icswidget as ics
from tests import kit

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
TABLE = pd.DataFrame(kit.noise(120, 2, shape=(3,)).double().numpy(), columns=["income", "debt", "years"])
LATE = np.where(3 * TABLE.debt - 2 * TABLE.income + kit.noise(120, 3, shape=()).numpy() * 2 > 1, "late", "paid")
NO_DEBT = {"debt": ics.Edit({"debt": 0.0})}
WEIGHTS, BIRDS = np.array([[2, -1, 0.5], [-3, 2, 1], [0.5, 0, -2]]), ["wren", "crow", "heron"]


def fixed(inner=None, **options):
    return FixedThresholdClassifier(LogisticRegression() if inner is None else inner, **{"threshold": 0.9, **options})


THRESHOLDED = {
    "alone": fixed,
    "pos_label": lambda: fixed(threshold=0.1, pos_label="late"),
    "decision_function": lambda: fixed(threshold=1.5, response_method="decision_function"),
    "not logistic": lambda: fixed(
        SGDClassifier("modified_huber", alpha=0.3, random_state=0), threshold=0.6, response_method="decision_function"
    ),
    "ties": lambda: fixed(RandomForestClassifier(10, random_state=0), threshold=0.9),
    "tuned": lambda: TunedThresholdClassifierCV(LogisticRegression(), cv=2, thresholds=10),
    "nested": lambda: make_pipeline(StandardScaler(), make_pipeline(StandardScaler(), fixed())),
    "searched": lambda: GridSearchCV(fixed(), {"threshold": [0.85, 0.9]}, cv=2),
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("bound", [False, True])
@pytest.mark.parametrize("kind", THRESHOLDED)
def test_predictions_are_those_of_the_models_own_threshold(kind, bound):
    model = THRESHOLDED[kind]().fit(TABLE, LATE)
    before, after = model.predict(TABLE), model.predict(TABLE.assign(debt=0.0))
    assert (before != model.classes_[model.predict_proba(TABLE).argmax(1)]).any()
    result = ics.intervene(model.predict_proba if bound else model, TABLE, NO_DEBT, labels=LATE, progress=False)
    row = result.summary.iloc[0]
    assert model.classes_[result.examples.predicted].tolist() == before.tolist()
    assert model.classes_[result.local.predicted_edited].tolist() == after.tolist()
    assert row["changed"] == np.mean(before != after)
    assert (row["accuracy"], row["accuracy_edited"]) == (np.mean(before == LATE), np.mean(after == LATE))
    assert result.settings["target_name"] == pd.Series(before).mode()[0]


def test_compare_reports_the_class_of_the_models_own_threshold():
    model = fixed().fit(TABLE, LATE)
    rows = TABLE[model.predict(TABLE) != model.estimator_.predict(TABLE)][:2]
    result = kit.exact_shap(model, rows, background=TABLE)
    assert model.classes_[result.examples.predicted].tolist() == model.predict(rows).tolist()


def probabilities(table):
    return softmax(table.to_numpy() @ WEIGHTS, 1)


def assert_effect_on_crow(model, **options):
    result = ics.intervene(model, TABLE, NO_DEBT, target="crow", progress=False, **options)
    kit.assert_near(result.local.effect, (probabilities(TABLE) - probabilities(TABLE.assign(debt=0.0)))[:, 1], 1e-5)
    return result


def ranked(table):
    return [sorted(zip(BIRDS, row, strict=True), key=lambda pair: -pair[1]) for row in probabilities(table)]


NAMED = {
    "dicts": (lambda table: [dict(zip(BIRDS, row, strict=True)) for row in probabilities(table)], BIRDS),
    "ranked dicts": (lambda table: [dict(row) for row in ranked(table)], sorted(BIRDS)),
    "labels and scores": (
        lambda table: [[{"label": label, "score": p} for label, p in row] for row in ranked(table)],
        sorted(BIRDS),
    ),
    "frame": (lambda table: pd.DataFrame(probabilities(table), columns=BIRDS), BIRDS),
}


@pytest.mark.parametrize("class_names", [None, ["heron", "wren", "crow"]])
@pytest.mark.parametrize("form", NAMED)
def test_scores_are_matched_to_classes_by_name(form, class_names):
    model, own_order = NAMED[form]
    result = assert_effect_on_crow(model, class_names=class_names)
    found = np.array(class_names or own_order)[result.examples.predicted]
    assert found.tolist() == np.array(BIRDS)[probabilities(TABLE).argmax(1)].tolist()


def test_shapley_values_of_ranked_rows():
    result = kit.exact_shap(NAMED["ranked dicts"][0], TABLE[:1], fill=0, class_names=BIRDS)
    kit.assert_shapley(result, lambda mask: (TABLE.to_numpy()[0] * mask.numpy()) @ WEIGHTS, 3)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda table: [dict(row[:2]) for row in ranked(table)], {}, "for some inputs and not for others"),
        (lambda table: [{"label": row[0][0], "score": row[0][1]} for row in ranked(table)], {}, "top_k=None"),
        (NAMED["dicts"][0], {"class_names": ["a", "b", "c"]}, "names its classes 'wren'"),
    ],
)
def test_named_scores_that_cannot_be_matched_are_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        ics.intervene(model, TABLE, NO_DEBT, progress=False, **options)


def as_sklearn_onnx_writes(columns):
    """A label and a ZipMap, from one input for the table or from one for each column."""
    names = list(TABLE) if columns else ["float_input"]
    shape = [None, 1 if columns else 3]
    linear = {"coefficients": WEIGHTS.T.ravel().tolist(), "intercepts": [0.0] * 3, "post_transform": "SOFTMAX"}
    classes = {"classlabels_strings": BIRDS, "domain": "ai.onnx.ml"}
    nodes = [
        helper.make_node("Concat", names, ["rows"], axis=1),
        helper.make_node("LinearClassifier", ["rows"], ["output_label", "scores"], **linear, **classes),
        helper.make_node("ZipMap", ["scores"], ["output_probability"], **classes),
    ]
    maps = helper.make_map_type_proto(TensorProto.STRING, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    outputs = [
        helper.make_tensor_value_info("output_label", TensorProto.STRING, [None]),
        helper.make_value_info("output_probability", helper.make_sequence_type_proto(maps)),
    ]
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    graph = helper.make_model(helper.make_graph(nodes, "birds", inputs, outputs), opset_imports=opsets, ir_version=8)
    onnx.checker.check_model(graph)
    return onnxruntime.InferenceSession(graph.SerializeToString())


@pytest.mark.parametrize("columns", [False, True])
def test_a_session_with_a_label_and_a_zipmap(columns):
    assert_effect_on_crow(as_sklearn_onnx_writes(columns))


def session(model, *inputs, **options):
    stream = io.BytesIO()
    torch.onnx.export(model, inputs, stream, dynamo=False, **options)
    return onnxruntime.InferenceSession(stream.getvalue())


@pytest.mark.parametrize("rows", [1, 4, "any"])
def test_a_session_of_pictures_with_a_fixed_or_a_free_batch(rows):
    model, pictures = kit.skip().requires_grad_(False), kit.pictures(7, 0, 0)
    free = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}} if rows == "any" else {}
    given = session(model, kit.EXAMPLES[: 1 if free else rows], **free)
    result = ics.intervene(
        given, pictures, {"grey": ics.edits.Greyscale()}, 1, preprocess=kit.to_tensor, progress=False
    )
    before, after = (
        model(torch.stack([kit.to_tensor(picture.convert(mode).convert("RGB")) for picture in pictures])).softmax(1)
        for mode in ("RGB", "L")
    )
    kit.assert_near(result.local.effect, (before - after)[:, 1], 1e-4)


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.kinds, self.fc = nn.Embedding(4, 3), nn.Linear(3, 3)

    def forward(self, amounts, kind):
        return self.fc(amounts * self.kinds(kind))


def test_a_session_with_several_inputs():
    model = kit.seeded(TwoInputs).requires_grad_(False)
    inputs = {"kind": torch.arange(6) % 4, "amounts": kit.noise(6, 0, shape=(3,))}
    given = session(model, inputs["amounts"][:1], inputs["kind"][:1], input_names=["amounts", "kind"])
    result = ics.intervene(given, inputs, {"none": lambda x: {**x, "amounts": 0 * x["amounts"]}}, 1, progress=False)
    change = model(**inputs).softmax(1) - model(0 * inputs["amounts"], inputs["kind"]).softmax(1)
    kit.assert_near(result.local.effect, change[:, 1], 1e-4)


def test_a_session_with_two_heads_is_refused():
    given = session(kit.Then(kit.skip(), lambda z: (z, -z)), kit.EXAMPLES[:1], output_names=["age", "sex"])
    with pytest.raises(ValueError, match="age, sex, and which holds"):
        ics.intervene(given, kit.EXAMPLES, {"none": torch.neg}, progress=False)
