"""Whatever people hand over gives the same numbers as its plain twin, and is left as it was."""

import copy
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import icswidget as ics
from tests import kit

X = kit.EXAMPLES


def both(model, layers=None, **options):
    concepts = kit.explainer(model, layers=layers, **options).explain(X, target=1)
    shap = ics.revel.evaluate(
        model, X[:1], [ics.revel.Shap()], features=ics.revel.Grid(2), repeats=1, progress=False, **options
    )
    return concepts, shap.explanation(0, "SHAP").weights


def assert_twins(one, other):
    kit.assert_same(one[0], other[0])
    kit.assert_near(one[1], other[1])


def made_in_inference_mode():
    with torch.inference_mode():
        return kit.skip()


def compiled_inside():
    model = kit.skip()
    model.late = torch.compile(model.late, backend="eager")
    model.compile(backend="eager")
    return model


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "layer"),
    [
        (lambda: nn.DataParallel(kit.skip()), "module.late"),
        (lambda: nn.DataParallel(kit.skip()), "late"),
        (lambda: torch.compile(kit.skip(), backend="eager"), "_orig_mod.late"),
        (compiled_inside, "late"),
        (lambda: kit.skip().train(), "late"),
        (lambda: kit.skip().requires_grad_(False), "late"),
        (lambda: kit.skip().double(), "late"),
        (lambda: kit.skip().to(memory_format=torch.channels_last), "late"),
        (made_in_inference_mode, "late"),
    ],
)
def test_wrappers_modes_and_types(build, layer):
    assert_twins(both(build(), layer), both(kit.skip(), "late"))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_equals_the_same_weights_in_float32(dtype):
    model = kit.skip().to(dtype)
    assert_twins(both(model), both(copy.deepcopy(model).float()))
    assert model.fc.weight.dtype == dtype


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_the_callers_context_does_not_matter(context):
    with context():
        inside = both(kit.skip(), "late")
    assert_twins(inside, both(kit.skip(), "late"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        lambda z: z.softmax(1),
        lambda z: z.log_softmax(1),
        lambda z: z.exp() / z.exp().sum(1, keepdim=True),
        lambda z: (z, z * 2),
        lambda z: (z.sum(), z),
        lambda z: {"logits": z, "other": z * 2},
        lambda z: SimpleNamespace(logits=z),
        lambda z: z[:, :, None, None],
        lambda z: z.squeeze(),
    ],
)
def test_kinds_of_output(function):
    assert_twins(both(kit.Then(kit.skip(), function)), both(kit.skip()))


@pytest.mark.slow
@pytest.mark.parametrize(
    "function", [lambda t: t, torch.sigmoid, lambda t: t.squeeze(), lambda t: t.sigmoid()[:, 0], nn.LogSigmoid()]
)
@pytest.mark.parametrize("offset", [0, 25])  # at 25, a float32 sigmoid is exactly 1
def test_one_output_is_a_binary_model(function, offset):
    net = kit.Then(kit.skip(1), lambda t: t + offset)
    ours, twin = both(kit.Then(net, function)), both(kit.Then(net, lambda t: torch.cat([0 * t, t], 1)))
    kit.assert_near(kit.local(ours[0], "red", "cs"), kit.local(twin[0], "red", "cs"))
    assert_twins(ours, twin)


class Several(nn.Module):
    """Returns `pack(features, logits, reconstruction)`."""

    def __init__(self, width, pack):
        super().__init__()
        self.body, self.pack = nn.Sequential(kit.Skip(width), nn.Tanh()), pack
        self.head = nn.Sequential(nn.Linear(width, 6), nn.Tanh(), nn.Linear(6, 3))
        self.decoder = nn.Linear(width, 20)

    def forward(self, x):
        features = self.body(x)
        return self.pack(features, self.head(features), self.decoder(features))


def several(pack, width=5):
    return kit.seeded(lambda: Several(width, pack))


@pytest.mark.parametrize("width", [2, 3, 16])
def test_logits_are_told_from_features(width):
    plain = both(several(lambda f, z, r: z, width))
    assert_twins(both(several(lambda f, z, r: (z, f.detach()), width)), plain)
    with pytest.warns(UserWarning, match="Number 2 is read as the class scores"):
        assert_twins(both(several(lambda f, z, r: (f, z), width)), plain)


def test_two_heads_of_different_widths_are_asked_about():
    for pack in (lambda f, z, r: (r, z), lambda f, z, r: (z, r)):
        with pytest.raises(ValueError, match="which holds the class scores cannot be told"):
            kit.explainer(several(pack))
    told, plain = kit.explainer(several(pack), output="logits"), kit.explainer(several(lambda f, z, r: z))
    kit.assert_same(told.explain(X), plain.explain(X))


@pytest.mark.parametrize("output", ["auto", "multilabel"])
def test_independent_sigmoids_are_independent_labels(output):
    result = kit.explainer(kit.Then(kit.skip(), torch.sigmoid), output=output).explain(X, target=1)
    kit.assert_same(result, kit.explainer(kit.Then(kit.skip(), lambda z: z[:, 1])).explain(X, target=1))


def test_a_regression_is_explained_in_its_own_units():
    model = kit.skip(1)
    result = kit.explainer(model, output="raw").explain(X, baseline="black")
    kit.assert_near(result.examples["probability"], model(X)[:, 0].detach())
    assert result.examples["integration_error"].max() < 1e-5


class Variant(kit.Skip):
    """The same arithmetic as Skip, written another way."""

    def __init__(self):
        super().__init__()
        self.second, self.finish = nn.ReLU(), lambda y: self.fc(self.drop(y))

    def forward(self, x):
        x = self.stem(x.mul_(2).div_(2))
        y = self.second(self.late((self.norm(self.conv(x)) + x).relu()))
        y = self.pool(y).squeeze().exp()
        y.log_()  # overwrites what exp saved for the backward pass
        return 6 * self.finish(y)


def test_one_call_of_a_shared_layer_with_in_place_operations():
    assert_twins(both(kit.seeded(Variant).train(), "second"), both(kit.skip(), "relu#2"))


def test_a_model_that_squeezes_takes_one_example():
    kit.assert_same(
        *(
            kit.explainer(model, layers="fc:input").explain(X[:1], target=0)
            for model in (kit.seeded(Variant), kit.skip())
        )
    )


def test_model_data_and_random_state_are_left_as_they_were():
    model = kit.seeded(Variant).train()
    model.norm.eval()
    model.fc.weight.grad = torch.ones_like(model.fc.weight)
    model.conv.bias.requires_grad_(False)
    model.late.register_forward_hook(lambda *_: None)

    def snapshot():
        return [
            [(m.training, len(m._forward_hooks), len(m._forward_pre_hooks), sorted(vars(m))) for m in model.modules()],
            [(p.requires_grad, None if p.grad is None else p.grad.tolist()) for p in model.parameters()],
            [value.tolist() for value in (*model.state_dict().values(), X, kit.NEGATIVES, torch.get_rng_state())],
            [random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2], torch.is_grad_enabled()],
        ]

    before = snapshot()
    kit.explainer(model, layers=["stem", "pool"]).explain_layers(
        torch.utils.data.DataLoader(X, shuffle=True), baseline="noise"
    )
    ics.revel.evaluate(model, X[:1], features=ics.revel.Grid(3), progress=False)
    assert snapshot() == before


def test_changed_weights_are_noticed_and_the_cavs_fitted_again():
    model = kit.skip()
    fitted = kit.explainer(model)
    stale = fitted.explain(X, target=0)
    model.stem[0].weight.data = model.stem[0].weight.data.flip(1)
    with pytest.warns(UserWarning, match="weights changed"):
        result = fitted.explain(X, target=0)
    kit.assert_same(result, kit.explainer(model).explain(X, target=0), 1e-6)
    assert not np.allclose(result.local["ics"], stale.local["ics"], rtol=0.01)


def test_a_changed_setting_of_the_model_is_followed():
    model = kit.seeded(lambda: nn.Sequential(nn.Conv2d(3, 4, 3), nn.LeakyReLU(0.1), nn.Flatten(), nn.Linear(144, 2)))
    fitted = kit.explainer(model, layers="0")
    model[1].negative_slope = 0.9
    kit.assert_same(fitted.explain(X), kit.explainer(model, layers="0").explain(X))


class Gated(kit.Skip):
    def __init__(self):
        super().__init__()
        self.register_buffer("keep", torch.ones(self.fc.in_features, dtype=torch.bool))
        self.squash, self.temperature, self.gain = "tanh", 1, torch.ones(3)
        self.empty, self.strided, self.scalar = (
            torch.ones(0),
            torch.ones(2)[::2],
            torch.tensor(1.0, dtype=torch.bfloat16),
        )

    def forward(self, x):
        features = self.pool(self.late(self.stem(x))).flatten(1)
        return self.fc(getattr(features, self.squash)() * self.keep) * self.gain / self.temperature


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m.keep[::2].fill_(False),
        lambda m: setattr(m, "squash", "sin"),
        lambda m: setattr(m, "temperature", 5),
        lambda m: m.gain[0].zero_(),
    ],
)
def test_a_changed_mask_or_plain_attribute_is_followed(change):
    model = kit.seeded(Gated)
    fitted = kit.explainer(model, layers="late")
    before = fitted.explain(X, target=0)
    change(model)
    after = fitted.explain(X, target=0)
    kit.assert_same(after, kit.explainer(model, layers="late").explain(X, target=0))
    assert not after.local["ics"].equals(before.local["ics"])


def test_a_hook_added_later_is_warned_of():
    model = kit.skip()
    fitted = kit.explainer(model)
    model.late.register_forward_hook(lambda module, args, output: output / 10)
    with pytest.warns(UserWarning, match="forward hooks have changed"):
        fitted.explain(X)
