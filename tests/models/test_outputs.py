"""What the model says of itself comes before any guess, and a shortcut is checked against the real output."""

import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import icswidget as ics
from icswidget import revel
from tests import kit, nets

TEXTS = nets.sentences(2, 3, "fine")


@pytest.mark.parametrize(
    ("problem", "read"), [("multi_label_classification", torch.sigmoid), ("regression", torch.clone)]
)
def test_problem_type_says_what_is_explained(problem, read):
    model, tok = nets.transformer(problem_type=problem), nets.tokenizer()
    options = {"negatives": nets.sentences(20, 2), "preprocess": tok, "layers": "bert.pooler"}
    fitted, base = kit.explainer(model, {"c": nets.sentences(14, 1, "fine")}, **options), ["so so so"]
    ids = ((tok(texts, return_tensors="pt")["input_ids"],) for texts in (TEXTS, base))
    result = kit.assert_equals_captum(fitted, model.bert.pooler, lambda x: read(model(x).logits), *ids, TEXTS, base)
    assert problem in result.settings["output_note"] and result.settings["output_note"] in result.notes
    logits, edit = nets.on_texts(model, tok, TEXTS), {"it": str.strip}

    def function(**inputs):
        return model(**inputs).logits

    for wrapped, options, expected in (
        (function, {}, read(logits)),
        (model, {"output": "logits"}, logits.softmax(1)),
        (lambda **inputs: function(**inputs).softmax(1), {}, logits.softmax(1)),
    ):
        found = ics.intervene(wrapped, TEXTS, edit, 1, preprocess=tok, progress=False, **options)
        kit.assert_near(found.examples.probability, expected[:, 1], 1e-5)


@pytest.mark.parametrize("target", [None, "LABEL_0", 1, 2])
def test_one_label_of_a_multilabel_model_is_two_classes(target):
    model, tok = nets.transformer(problem_type="multi_label_classification"), nets.tokenizer()
    whole = nets.on_texts(model, tok, TEXTS[0])[0]
    label = int(whole.argmax()) if target is None else 0 if target == "LABEL_0" else target

    def value(mask):
        p = nets.on_texts(model, tok, nets.blanked(TEXTS[0], mask))[0, label].double().sigmoid()
        return torch.stack([1 - p, p]).log()

    kit.assert_shapley(result := kit.exact_shap(model, TEXTS[:1], preprocess=tok, target=target), value, 3)
    assert result.examples.probability[0] == pytest.approx(whole[label].abs().sigmoid().item())
    assert ics.RevelWidget(result)._state["classes"] == [f"not LABEL_{label}", f"LABEL_{label}"]
    assert f"“LABEL_{label}” is explained" in result.notes[0]


def test_labels_in_numpy_and_what_compare_cannot_take():
    weights = np.array([[1.0, -2], [0.5, 0.3], [-1, 2]])
    result = kit.exact_shap(lambda z: expit(z @ weights), np.ones((1, 3)), fill=0, output="multilabel", target=1)
    kit.assert_near(result.explanation(0, "SHAP").weights[:, 1], weights[:, 1] / 2, 1e-6)
    with pytest.raises(ValueError, match=r"problem_type='regression'.*ics.intervene"):
        revel.evaluate(nets.transformer(problem_type="regression", num_labels=1), TEXTS, preprocess=nets.tokenizer())
    with pytest.raises(ValueError, match="target= chooses one label"):
        revel.evaluate(kit.skip(), kit.EXAMPLES, target=1)


@pytest.mark.parametrize("always", [True, False])
def test_a_sigmoid_that_is_rescaled_in_place_is_read_after_that(always):
    """If not `always`, the inputs that the model is first tried on are left alone."""
    net, x, base = kit.skip(), 20 * kit.EXAMPLES, kit.NEGATIVES[:1]
    usual = net(kit.CONCEPTS["red"]).mean(0).detach()

    def rescaled(logits):
        p = (logits - usual).sigmoid()
        return p * (1 - 3 * ((p - 0.5).abs() - (0 if always else 0.1)).relu() ** 2), p

    def in_place(logits):
        new, p = rescaled(logits)
        p[:] = new
        return p

    assert torch.equal(*rescaled(net(kit.CONCEPTS["red"]))) != always
    assert (torch.sub(*rescaled(net(x)))[:, 1].abs() > 1e-3).any()
    model = kit.Then(net, in_place)
    fitted = kit.explainer(model, output="multilabel", layers="net.pool")
    kit.assert_equals_captum(fitted, net.pool, lambda v: rescaled(net(v))[0], (x,), (base,), x, base)


@pytest.fixture(scope="module")
def cancer():
    rows, labels = load_breast_cancer(return_X_y=True)
    return rows[:, :24:3], labels


def masked(rows, index, mask):
    return np.where(mask, rows[index], rows.mean(0))[None]


def test_log_probabilities_are_used_where_probabilities_underflow(cancer):
    rows, labels = cancer
    rows = rows * np.where(np.arange(len(rows)) == 212, 1.5, 1)[:, None]
    model = GaussianNB().fit(rows, labels)
    assert model.predict_proba(rows[[212]]).min() == 0
    result = kit.exact_shap(model, rows[[212]], fill="mean", background=rows)
    kit.assert_shapley(result, lambda mask: model.predict_log_proba(masked(rows, 212, mask)), 8)
    assert "predict_log_proba" in result.settings["output_note"]
    masks = (np.arange(256)[:, None] >> np.arange(8)) & 1
    seen = model.predict_proba(np.concatenate([masked(rows, 212, mask) for mask in masks]))
    with pytest.warns(UserWarning, match="0 is read as half the smallest"):
        hidden = kit.exact_shap(lambda batch: model.predict_proba(batch), rows[[212]], fill="mean", background=rows)
    floor = np.log(seen[seen > 0].min()) - np.log(2)
    with np.errstate(divide="ignore"):
        kit.assert_shapley(hidden, lambda mask: np.log(model.predict_proba(masked(rows, 212, mask))).clip(floor), 8)


@pytest.mark.filterwarnings("error")
def test_a_trees_zero_is_half_of_one_training_row(cancer):
    rows, model = cancer[0], DecisionTreeClassifier(random_state=0).fit(*cancer)
    result = kit.exact_shap(model, rows[[212]], fill="mean", background=rows)
    kit.assert_shapley(
        result, lambda mask: np.log(model.predict_proba(masked(rows, 212, mask)).clip(0.5 / len(rows))), 8
    )
