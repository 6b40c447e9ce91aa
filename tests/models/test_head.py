from contextlib import ExitStack

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import icswidget as ics
from icswidget.models import activations
from icswidget.models.backends import pytorch
from tests import kit

X, BLACK = kit.EXAMPLES, torch.zeros(1, 3, 8, 8)


def equals_captum(model, layer, shape=(3, 8, 8), channel=1, overwritten=False, **options):
    concepts, negatives, x = kit.sources(shape)
    fitted = kit.explainer(model, concepts, negatives=negatives, layers=layer, **options)
    result = fitted.explain(x, target=1, baseline="black", steps=20)
    module = model.get_submodule(layer)
    with ExitStack() as hooks:
        if overwritten:  # Captum fails where an in-place operation follows, so it is shown the layer through a copy
            tap = nn.Identity()
            hooks.enter_context(module.register_forward_hook(lambda _, __, output: tap(output).clone()))
            module = tap
        parts = kit.captum_parts(model, module, x, 0 * x[:1], 1, 20)
    expected = kit.two_projections(fitted, "red", layer, *parts, channel)
    kit.assert_near(kit.local(result, "red"), expected.mean(1))
    kit.assert_near(result.draws.loc["red"], expected.mean(0))
    return result


@pytest.mark.parametrize("pool", ["mean", "none"])
@pytest.mark.parametrize("layer", ["stem.0", "stem", "conv", "norm", "late", "pool"])
def test_ics_is_two_projections_of_captums_layer_ig(layer, pool):
    result = equals_captum(kit.skip(), layer, pool=pool, overwritten=layer in ("norm", "late"))
    assert not any("whole model" in note for note in result.notes)
    assert any("bypass" in note for note in result.notes) == (layer in ("conv", "norm"))


class Stashing(nn.Module):
    """An early module leaves a value behind for a late one, where no recording can see it."""

    def __init__(self):
        super().__init__()
        self.early, self.middle, self.fc = nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 3), nn.Linear(4, 3)
        self.early.register_forward_hook(lambda module, _, output: setattr(module, "kept", output.mean((2, 3))))

    def forward(self, x):
        return self.fc(self.middle(self.early(x)).tanh().mean((2, 3)) + self.early.kept)


def test_a_head_that_differs_falls_back_to_the_whole_pass():
    assert any("whole model" in note for note in equals_captum(kit.seeded(Stashing), "middle").notes)


class Moody(nn.Module):
    """Uses what bypasses its layer for some inputs only, and for none that the head is first checked on."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.fc = nn.Linear(4, 5), nn.Linear(5, 5), nn.Linear(5, 2)

    def forward(self, x):
        early = self.a(x)
        return self.fc(self.b(early).tanh() + torch.where(early[:, :1].abs() > 20, early / 50, 0).detach())


def test_the_head_is_checked_on_every_example():
    model, (concepts, negatives, x) = kit.seeded(Moody), kit.sources((4,))
    fitted = kit.explainer(model, concepts, negatives=negatives, layers="b")
    x = torch.cat([x, 200 * model.a.weight.detach()[:1]])
    result = fitted.explain(x, target=1, baseline="black", steps=200)
    expected = kit.two_projections(fitted, "red", "b", *kit.captum_parts(model, model.b, x, 0 * x[:1], 1, 200))
    kit.assert_near(kit.local(result, "red"), expected.mean(1))
    assert any("whole model" in note for note in result.notes)


class Sequence(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm = nn.Linear(5, 8), nn.LSTM(8, 8, batch_first=True)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 12, batch_first=True), 2)
        self.fc = nn.Linear(8, 3)

    def forward(self, x):
        return self.fc(self.encoder(self.lstm(self.embed(x))[0]).mean(1))


@pytest.mark.parametrize("layer", ["embed", "encoder.layers.0.linear1", "encoder.layers.0"])
def test_sequences_have_their_channels_last(layer):
    equals_captum(kit.seeded(Sequence), layer, shape=(8, 5), channel=2)


def test_a_layer_that_returns_a_tuple_equals_its_first_tensor():
    model, (concepts, negatives, x) = kit.seeded(Sequence), kit.sources((8, 5))
    fitted = kit.explainer(model, concepts, negatives=negatives, layers=["lstm", "encoder:input"])
    kit.assert_same(fitted.explain(x, layer="lstm"), fitted.explain(x, layer="encoder:input"))


class TimeFirst(nn.Module):
    def __init__(self, batch_first):
        super().__init__()
        self.gru, self.fc = nn.GRU(5, 6, batch_first=batch_first), nn.Linear(6, 3)

    def forward(self, x):
        return self.fc(self.gru(x)[0].amax(1) if self.gru.batch_first else self.gru(x.transpose(0, 1))[0].amax(0))


def test_the_batch_axis_is_found_wherever_it_is():
    concepts, negatives, x = kit.sources((3, 5))
    models = [kit.seeded(lambda first=first: TimeFirst(first)) for first in (True, False)]
    kit.assert_same(*(kit.explainer(m, concepts, negatives=negatives, layers="gru").explain(x) for m in models))


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


BLOCKS = {
    "conv": lambda: nn.Conv2d(4, 4, 3, padding=1),
    "norm": lambda: nn.BatchNorm2d(4),
    "leaky": lambda: nn.Sequential(nn.Conv2d(4, 4, 1), nn.LeakyReLU(0.3, inplace=True)),
    "gelu": nn.GELU,
    "drop": nn.Dropout,
    "residual": lambda: Residual(nn.Conv2d(4, 4, 3, padding=1), nn.Tanh()),
}


@pytest.mark.slow
@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(sorted(BLOCKS)), min_size=1, max_size=4), st.integers(1, 7), st.data())
def test_random_architectures_equal_captum_at_any_batch_size(blocks, batch_size, data):
    def build():
        body = (BLOCKS[name]() for name in blocks)
        return nn.Sequential(nn.Conv2d(3, 4, 3), *body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3))

    model = kit.seeded(build)
    layer = data.draw(st.sampled_from([name for name, _ in model.named_modules() if name][:-1]))
    kit.assert_same(
        *(equals_captum(kit.seeded(build), layer, overwritten=True, batch_size=n) for n in (batch_size, None))
    )


def test_each_input_passes_the_early_layers_once():
    model = kit.skip()
    rows = kit.count_rows(model.stem[0])
    fitted = kit.explainer(model, layers=["stem", "late", "pool"])
    fitted.explain_layers(X)
    assert sum(rows) == 16 + 16 + 30 + 5 + 5 + 2  # five rows trace the model and check its heads, and two watch it
    rows.clear()
    fitted.explain(X, target=2, layer="late")
    fitted.explain(X, baseline="max_entropy")
    fitted.explain(X, baseline="black")
    fitted.add_concept("blue", kit.noise(12, 7, 2))
    fitted.explain(X, baseline="black", layer="stem")
    assert sum(rows) == 1 + 12 + 5  # the black picture, the new items, and a row a call to watch the model


def test_a_cache_too_small_changes_no_number(monkeypatch):
    x = kit.noise(60, 5)
    predicted = kit.balanced()(x).argmax(1)
    x = torch.cat([x[predicted != predicted.mode()[0]][:4], x[predicted == predicted.mode()[0]]])
    expected = kit.explainer(kit.balanced(), layers="net.late").explain(x)
    assert expected.examples["predicted"][0] != expected.settings["target"]
    monkeypatch.setattr(activations, "CACHE_BYTES", 10_000)
    fitted = kit.explainer(kit.balanced(), layers="net.late")
    kit.assert_same(fitted.explain(x), expected, 1e-5)
    assert kit.engine(fitted).model.activations.caches["net.late"].size <= 10_000


class Viewing(kit.Skip):
    def forward(self, x):
        return super().forward(x) + self.stem(x).view(len(x), -1)[:, :3]


@pytest.mark.parametrize("build", [kit.Skip, Viewing])
@pytest.mark.parametrize("layer", ["conv", "pool"])
def test_tuning_changes_nothing_beyond_rounding(monkeypatch, build, layer):
    model, options = kit.seeded(build), {"features": ics.revel.Grid(2), "repeats": 1, "progress": False}
    expected, plain = kit.explainer(model, layers=layer).explain(X), ics.revel.evaluate(model, X[:1], **options)
    monkeypatch.setattr(pytorch, "repays", lambda *_: True)
    tuned_calls, convolve = [], pytorch._convolve_channels_last
    monkeypatch.setattr(pytorch, "_convolve_channels_last", lambda *given: tuned_calls.append(1) or convolve(*given))
    fitted = kit.explainer(model, layers=layer, batch_size=4)
    assert len(tuned_calls) > 20 or build is Viewing  # view() fails on channels-last tensors
    kit.assert_same(fitted.explain(X), expected)
    assert layer == "pool" or kit.engine(fitted).model.head(layer)._twin
    tuned = ics.revel.evaluate(model, X[:1], batch_size=4, **options)
    kit.assert_near(tuned.explanation(0, "SHAP").weights, plain.explanation(0, "SHAP").weights)


def test_running_out_of_memory_halves_the_batch():
    def cramped(logits):
        if len(logits) > 3:
            raise torch.OutOfMemoryError("out of memory")
        return logits

    models = kit.Then(kit.skip(), cramped), kit.Then(kit.skip(), lambda logits: logits)
    kit.assert_same(*(kit.explainer(model, layers="net.late").explain(X) for model in models))
    scores = [ics.revel.evaluate(model, X[:1], features=ics.revel.Grid(2), progress=False).scores for model in models]
    np.testing.assert_allclose(*(table["local_fidelity"] for table in scores), atol=1e-5)
