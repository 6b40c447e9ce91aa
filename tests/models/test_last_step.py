"""The kind of output comes from the model's last step, seen or not, and every batch is held to it."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, softmax
from torch import nn

import icswidget as ics
from tests import kit

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
ROWS = kit.noise(40, 1, shape=(4,))
HALVE = {"half": ics.Edit(lambda x: x / 2)}


def classifier(outputs, last, gain=6):
    model = kit.seeded(lambda: nn.Sequential(nn.Linear(4, 8), nn.Sigmoid(), nn.Linear(8, outputs), last))
    model[0].weight.data *= gain
    model[2].weight.data *= gain
    return model.requires_grad_(False)


def in_onnx(model):
    import onnxruntime

    stream = io.BytesIO()
    torch.onnx.export(model, ROWS[:1], stream, input_names=["x"], dynamic_axes={"x": {0: "n"}}, dynamo=False)
    return onnxruntime.InferenceSession(stream.getvalue())


def in_numpy(model):
    (w0, b0, w1, b1), last = (p.numpy().astype(float) for p in model.parameters()), type(model[-1])
    squash = {nn.Sigmoid: expit, nn.Softmax: lambda z: softmax(z, 1), nn.Identity: lambda z: z}[last]
    return lambda x: squash(expit(np.asarray(x) @ w0.T + b0) @ w1.T + b1)


def behind_a_function(model):
    scripted = torch.jit.script(model)
    return lambda x: scripted(x).numpy()


HIDINGS = {
    "plain": lambda model: model,
    "traced": lambda model: torch.jit.trace(model, ROWS[:2]),
    "scripted": torch.jit.script,
    "frozen": lambda model: torch.jit.freeze(torch.jit.trace(kit.Then(model, lambda p: p * 2 / 2).eval(), ROWS[:2])),
    "scripted, in a function": behind_a_function,
    "copied": lambda model: lambda x: torch.tensor(model(x).tolist()),
    "NumPy": in_numpy,
    "NumPy, as a tensor": lambda model: lambda x: torch.tensor(in_numpy(model)(x)),
    "NumPy, clamped": lambda model: lambda x: torch.tensor(in_numpy(model)(x)).clamp(1e-9, 1),
    "ONNX": in_onnx,
}


def assert_effects(given, probabilities, rows=ROWS, target=1, **options):
    """`probabilities` gives the target's for a batch."""
    result = ics.intervene(given, rows, HALVE, target, progress=False, **options)
    kit.assert_near(result.examples.probability, probabilities(rows), 1e-5)
    kit.assert_near(result.local.effect, probabilities(rows) - probabilities(rows / 2), 1e-4)
    return result


@pytest.mark.parametrize("hide", HIDINGS)
@pytest.mark.parametrize(
    ("outputs", "last", "output"),
    [
        (1, nn.Sigmoid(), "auto"),
        (1, nn.Sigmoid(), "multilabel"),
        (3, nn.Sigmoid(), "auto"),
        (3, nn.Sigmoid(), "multilabel"),
        (3, nn.Softmax(1), "auto"),
    ],
)
def test_a_final_sigmoid_or_softmax_is_not_applied_again(hide, outputs, last, output):
    model = classifier(outputs, last)
    target = 0 if (outputs, output) == (1, "multilabel") else 1
    assert_effects(HIDINGS[hide](model), lambda x: model(x)[:, min(1, outputs - 1)], target=target, output=output)


@pytest.mark.parametrize("outputs", [1, 3])
def test_an_exported_sigmoid_in_every_entry_point(outputs):
    model, column = classifier(outputs, nn.Sigmoid()), min(1, outputs - 1)
    exported = torch.export.export(model, (ROWS[:2],), dynamic_shapes=({0: torch.export.Dim("n")},)).module()
    assert_effects(exported, lambda x: model(x)[:, column])
    largest = (model(ROWS) - model(ROWS / 2)).abs().amax(1).mean().item()
    assert ics.counterfactual_effect(exported, [ROWS, ROWS / 2]) == pytest.approx(largest, abs=1e-6)


@pytest.mark.parametrize("hide", ["traced", "scripted, in a function", "copied"])
def test_a_hidden_sigmoid_that_rounds_to_1_keeps_its_logits(hide):
    model = classifier(1, nn.Sigmoid())
    model[2].bias.data += 30
    result = kit.exact_shap(HIDINGS[hide](model), ROWS[:1], fill=0)
    kit.assert_shapley(result, lambda mask: model[:3](ROWS[:1] * mask) * torch.tensor([-0.5, 0.5]), 4)


def test_a_function_that_calls_a_compiled_model():
    model = classifier(3, nn.Sigmoid())
    compiled = torch.compile(model, backend="eager")
    assert_effects(lambda x: compiled(x), lambda x: model(x)[:, 1])


def test_concepts_behind_a_scripted_sigmoid():
    net = kit.skip(1)
    result = kit.explainer(nn.Sequential(net, torch.jit.script(nn.Sigmoid()))).explain(kit.EXAMPLES, target=1)
    kit.assert_near(result.examples.probability, net(kit.EXAMPLES).sigmoid()[:, 0].detach(), 1e-5)
    kit.assert_same(result, kit.explainer(net).explain(kit.EXAMPLES, target=1))


def linear(weight, bias, last):
    layer = nn.Linear(len(weight[0]), len(weight)).requires_grad_(False)
    layer.weight.data, layer.bias.data = torch.tensor(weight), torch.tensor(bias)
    return nn.Sequential(layer, last)


def hidden(model, hide):
    if "NumPy" not in hide:
        return torch.jit.trace(model, torch.eye(2)) if hide == "traced" else model
    squash = expit if isinstance(model[1], nn.Sigmoid) else np.asarray
    convert = torch.tensor if "tensor" in hide else np.asarray
    return lambda x: convert(squash(np.asarray(x) @ model[0].weight.numpy().T + model[0].bias.numpy()))


@pytest.mark.parametrize("hide", ["plain", "traced", "NumPy", "NumPy, as a tensor"])
def test_a_confident_multilabel_model_whose_examples_have_one_label_each(hide):
    model, rows = linear([[40.0, 0], [0, 40]], [-20.0, -20], nn.Sigmoid()), torch.eye(2).repeat(10, 1)
    assert assert_effects(hidden(model, hide), lambda x: model(x)[:, 1], rows).settings["output"] == "multilabel"


def test_a_confident_multilabel_model_of_tokens():
    table = torch.cat([40 * torch.eye(3) - 20, torch.full((1, 3), 20.0)])
    model = nn.Sequential(nn.EmbeddingBag.from_pretrained(table, mode="max"), nn.Sigmoid())
    ids = torch.arange(3).repeat(6)[:, None].repeat(1, 2)
    result = ics.intervene(model, ids, {"every label": lambda x: 0 * x + 3}, 1, progress=False)
    kit.assert_near(result.local.probability_edited, np.ones(18), 1e-6)


@pytest.mark.parametrize("hide", ["plain", "traced", "NumPy", "NumPy, as a tensor"])
def test_logits_of_1_and_0_are_logits(hide):
    model, rows = linear([[1.0, 0], [0, 1]], [0.0, 0], nn.Identity()), torch.eye(2).repeat(10, 1)
    assert_effects(hidden(model, hide), lambda x: model(x).softmax(1)[:, 1], rows)


@pytest.mark.parametrize("hide", ["traced", "scripted", "copied"])
def test_logits_that_never_leave_the_range_of_probabilities_are_logits(hide):
    model = classifier(1, nn.Identity(), gain=1)
    model[2].weight.data /= 4
    model[2].bias.data.fill_(0.5)
    assert model(100 * ROWS).min() > 0 and model(100 * ROWS).max() < 1
    assert_effects(HIDINGS[hide](model), lambda x: model(x).sigmoid()[:, 0])


@pytest.mark.parametrize(
    ("last", "kind"),
    [
        (lambda z: torch.stack([-z[:, 0], z[:, 0]], 1).sigmoid(), "probabilities"),
        (lambda z: torch.stack([1 - z[:, 0].sigmoid(), z[:, 0].sigmoid()], 1), "probabilities"),
        (lambda z: z.softmax(1) @ torch.tensor([[1.0, 0], [0, 1], [0, 1]]), "probabilities"),
        (lambda z: (z.sigmoid() + (2 * z).sigmoid()) / 2, "multilabel"),
        (lambda z: 1 / (1 + (-z).exp()), "multilabel"),
        (lambda z: z.clone().sigmoid_().clamp(1e-6, 1 - 1e-6), "multilabel"),
    ],
)
def test_probabilities_that_are_computed_in_several_steps(last, kind):
    model = kit.Then(classifier(3, nn.Identity()), last)
    assert assert_effects(model, lambda x: model(x)[:, 1]).settings["output"] == kind


def test_a_softmax_beside_the_logits_is_not_their_last_step():
    net = classifier(3, nn.Identity())
    assert_effects(kit.Then(net, lambda z: (z, z.softmax(1))), lambda x: net(x).sigmoid()[:, 1], output="multilabel")


def test_probabilities_that_were_rounded_still_add_up():
    run = in_numpy(classifier(3, nn.Softmax(1)))
    result = ics.intervene(lambda x: run(x).round(3), ROWS, HALVE, 1, progress=False)
    assert result.settings["output"] == "probabilities"
    kit.assert_near(result.examples.probability, run(ROWS)[:, 1], 2e-3)


@pytest.mark.parametrize(
    ("later", "message"), [([0.9, 0.9], r'add up to 1.*output="multilabel"'), ([2.0, -1], r'outside.*output="logits"')]
)
def test_a_later_batch_that_contradicts_the_reading_is_refused(later, message):
    def model(texts):
        return np.array([later if "rare" in text else [0.3, 0.7] for text in texts])

    with pytest.raises(ValueError, match=message):
        ics.intervene(model, ics.Texts(["a b", "c d"]), {"rare": lambda text: text + " rare"}, progress=False)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (lambda z: 100 * z.softmax(1), "percentages"),
        (lambda z: 100 * z.sigmoid(), "percentages"),
        (lambda z: z[:, 0].sigmoid() * 100, "percentages"),
        (lambda z: z.clamp(0, 1), "come from no sigmoid"),
        (lambda z: (z, z @ torch.ones(3, 20)), "which holds the class scores"),
        (lambda z: (z @ torch.eye(3), z @ torch.ones(3, 3)), "which holds the class scores"),
        (lambda z: z - z.mean(0), "rest of the batch.*batch_size=1"),
    ],
)
@pytest.mark.parametrize("as_function", [False, True])
def test_outputs_that_cannot_be_read_are_refused(last, message, as_function):
    model = kit.Then(classifier(3, nn.Identity()), last)
    with pytest.raises(ValueError, match=message):
        ics.intervene((lambda x: model(x)) if as_function else model, ROWS, HALVE, progress=False)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("drift", "batch_size"), [(0.01, None), (1, 1)])
@pytest.mark.parametrize("as_function", [False, True])
def test_a_model_that_drifts_with_its_batch_gets_each_input_alone(drift, batch_size, as_function):
    model = kit.Then(classifier(3, nn.Identity()), lambda z: z * (1 + drift * (len(z) - 1)))
    given = (lambda x: model(x)) if as_function else model
    assert_effects(given, lambda x: model.net(x).softmax(1)[:, 1], batch_size=batch_size)


def test_made_up_rows_keep_a_tables_types():
    table = pd.DataFrame({"count": [1, 2, 3], "size": [0.1, 0.2, 0.3], "kind": pd.Categorical(list("aba"))})

    def model(rows):
        assert rows.dtypes.equals(table.dtypes)
        return (rows["count"] / 10 + rows["size"]).to_numpy()

    result = ics.intervene(model, table, {"size": ics.Edit({"size": 0.0})}, 1, progress=False)
    kit.assert_near(result.examples.probability, expit(model(table)), 1e-9)
