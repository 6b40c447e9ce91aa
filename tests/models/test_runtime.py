"""Passes in ONNX Runtime give what the model gives, and a model that it cannot follow stays in torch."""

import multiprocessing
import os
import random
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import icswidget as ics
from icswidget.models.backends import onnx_runtime
from icswidget.models.module_copy import plain_torch
from tests import kit
from tests.models.test_model import opened
from tests.models.test_twins import Variant

X, GRID = kit.EXAMPLES, ics.revel.Grid(2)


@pytest.fixture
def ran(monkeypatch):
    """Makes any job worth ONNX Runtime, and collects the size of each batch that it runs."""
    for rule in ("repays", "gains"):
        monkeypatch.setattr(onnx_runtime, rule, lambda *_: True)
    monkeypatch.setattr(onnx_runtime, "_MULTIPLY_ADDS_AT_ONCE", 1.2e5)  # three of `Skip`'s inputs
    monkeypatch.delenv("ICSWIDGET_RUNTIME", raising=False)
    rows, call = [], onnx_runtime.Session.__call__

    def counted(session, batch):
        rows.append(len(next(iter(batch.values()))))
        return call(session, batch)

    monkeypatch.setattr(onnx_runtime.Session, "__call__", counted)
    return rows


def shap(model, examples=X[:1], **options):
    return kit.exact_shap(model, examples, features=GRID, fill=0, **options)


def masked(model, x):
    return lambda kept: model(x * kept.reshape(2, 2).repeat_interleave(4, 0).repeat_interleave(4, 1))


@pytest.mark.parametrize("layer", ["stem", "conv", "relu#2", "pool", "fc:input"])
def test_concepts_equal_those_from_torch(ran, monkeypatch, layer):
    result = kit.explainer(layers=layer).explain(X, target=1)
    assert result.settings["runtime"] == "onnxruntime"
    assert sum(ran) >= 16 + 16 + 30 + 5
    monkeypatch.setenv("ICSWIDGET_RUNTIME", "torch")
    ran.clear()
    plain = kit.explainer(layers=layer).explain(X, target=1)
    assert (plain.settings["runtime"], ran) == ("torch", [])
    assert "ICSWIDGET_RUNTIME" in plain.settings["runtime_note"]
    kit.assert_same(result, plain, 1e-4)


def test_concepts_equal_captum_where_a_skip_passes_the_layer(ran):
    model = kit.skip()
    fitted, given = kit.explainer(model, layers="conv"), kit.noise(1, 8)
    result = kit.assert_equals_captum(fitted, model.conv, lambda x: model(x).softmax(1), (X,), (given,), X, given[0])
    assert result.settings["runtime"] == "onnxruntime"


@pytest.mark.parametrize(
    "build",
    [
        kit.skip,
        lambda: kit.seeded(Variant),
        lambda: kit.Then(kit.skip(), lambda z: z.squeeze()),
        lambda: kit.Then(kit.skip(), lambda z: {"logits": z, "other": z * 2}),
    ],
)
@pytest.mark.parametrize("batch_size", [None, 1])
def test_masks_give_shapley_values(ran, build, batch_size):
    result, plain = shap(build(), batch_size=batch_size), kit.skip()
    assert result.settings["runtime"] == "onnxruntime"
    assert sum(ran) >= 16
    kit.assert_shapley(result, masked(plain, X[:1]), 4)


def test_edits_give_the_models_own_change(ran):
    model, many = kit.skip(), kit.noise(20, 5)
    result = ics.intervene(model, many, {"halved": ics.Edit(lambda x: x / 2)}, target=1, progress=False)
    assert result.settings["runtime"] == "onnxruntime"
    assert sum(ran) >= 40
    change = (model(many).softmax(1) - model(many / 2).softmax(1))[:, 1].mean().item()
    assert result.summary.effect.item() == pytest.approx(change, abs=1e-6)


def test_one_export_serves_activations_and_predictions(ran, monkeypatch):
    exports, export = [], onnx_runtime.export
    monkeypatch.setattr(onnx_runtime, "export", lambda *arguments: exports.append(1) or export(*arguments))
    model, dataset = opened(kit.skip(), X)
    with plain_torch():
        model = model.with_heads([model.site("late")], [])
        model.expect(100)
        ran.clear()
        list(model.activations.stream(dataset, ["late"]))
        kit.assert_near(model.predict(dataset).logits, kit.skip()(X), 1e-5)
    assert len(exports) == 1
    assert sum(ran) >= 2 * len(X)


def test_a_later_layer_and_changed_weights_are_exported_again(ran):
    model = kit.skip()
    fitted = kit.explainer(model, layers="late")
    kit.train(model)
    with pytest.warns(UserWarning, match="weights changed"):
        fitted.explain(X)
    result = fitted.explain(X, layer="stem", target=0)
    kit.assert_near(result.examples.probability, model(X).softmax(1)[:, 0].detach(), 1e-5)
    kit.assert_same(result, kit.explainer(model, layers="stem").explain(X, target=0), 1e-4)


class Before(nn.Module):
    """A model whose input goes through a function."""

    def __init__(self, function):
        super().__init__()
        self.function, self.net = function, kit.skip()

    def forward(self, x):
        return self.net(self.function(x))


def hooked():
    model = kit.skip()
    model.late.register_forward_hook(lambda _, __, output: 2 * output)
    return model


def has_zeros(x):
    return (x == 0).any()


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (hooked, "forward hooks"),
        (lambda: kit.skip().double(), "float32"),
        # The examples have no zeros, so only masks would show that the trace is wrong.
        (lambda: Before(lambda x: torch.stack([-one if has_zeros(one) else one for one in x])), "depend on its input"),
        (lambda: Before(lambda x: torch.stack([one + has_zeros(one).item() for one in x])), "depend on its input"),
        (lambda: Before(lambda x: torch.stack([one + len(one[one == 0]) / 99 for one in x])), "depend on its input"),
        (lambda: Before(lambda x: torch.special.erfcx(x)), "cannot be exported"),
        (lambda: Before(lambda x: x * (1.01 if torch.jit.is_tracing() else 1)), "other values"),
    ],
)
def test_a_model_that_cannot_be_followed_stays_in_torch(ran, build, reason):
    model = build()
    result = shap(model, batch_size=1)
    assert result.settings["runtime"] == "torch"
    assert reason in result.settings["runtime_note"]
    kit.assert_shapley(result, masked(model, X[:1].to(next(model.parameters()))), 4)


def angles_of_edges(x):
    """As a network of orientations starts. Where a picture is flat, both differences are 0."""
    x = x + 0.0  # since x * mask, unlike a fill, gives -0.0
    return torch.atan2(x - x.roll(1, -1), x - x.roll(1, -2))


def test_an_export_that_differs_only_on_flat_inputs_is_not_used(ran):
    model = Before(angles_of_edges)
    kit.assert_shapley(result := shap(model), masked(model, X[:1]), 4)
    assert result.settings["runtime"] == "torch"


def test_a_batch_for_which_only_the_export_gives_nan_is_run_in_torch(ran):
    model, many = Before(lambda x: torch.atan2(x - 7, (x - 7).abs())), kit.noise(20, 5)
    result = ics.intervene(model, many, {"flat": ics.Edit(lambda x: 0 * x + 7)}, target=1, progress=False)
    change = (model(many).softmax(1) - model(0 * many + 7).softmax(1))[:, 1].mean().item()
    assert result.summary.effect.item() == pytest.approx(change, abs=1e-6)


def clamp_the_base_and_give_the_view(x):
    view = x.view(x.shape)
    x.clamp_(max=9)
    return view


WRITES = {
    "unbind": lambda x: [part.clamp_(max=9) for part in x.unbind(1)] and x,
    "chunk": lambda x: [part.clamp_(max=9) for part in x.chunk(3, 1)] and x,
    "data": lambda x: (x.data.clamp_(max=9), x)[1],
    "new data": lambda x: (setattr(x, "data", x.clamp(max=9)), x)[1],
    "detach": lambda x: (x.detach().clamp_(max=9), x)[1],
    "view": lambda x: (nn.functional.hardtanh(x.view(-1), -99, 9, inplace=True), x)[1],
    "slice": lambda x: (x[:, 0].clamp_(max=9), x)[1],
    "base": clamp_the_base_and_give_the_view,
    "itself": lambda x: x.clamp_(max=9).add_(0),
    "items": lambda x: (x.__setitem__(x > 9, 9.0), x)[1],
}


@pytest.mark.parametrize("way", WRITES)
def test_a_write_in_place_is_never_lost(ran, way):
    """It does nothing to the examples, so only the edit would show that it is missing."""
    model, many = Before(lambda x: WRITES[way](x.clone())), kit.noise(20, 5)
    result = ics.intervene(model, many, {"bright": ics.Edit(lambda x: x * 30)}, target=1, progress=False)
    with torch.no_grad():
        before, after, unclamped = (z.softmax(1)[:, 1] for z in (model(many), model(many * 30), model.net(many * 30)))
    assert many.max() < 9 and (after - unclamped).abs().mean() > 1e-3
    assert result.summary.effect.item() == pytest.approx((before - after).mean().item(), abs=1e-5)
    assert ("through a view" in result.settings["runtime_note"]) == (way not in ("itself", "items"))


@pytest.mark.parametrize("package", ["onnx", "onnxruntime"])
def test_without_the_packages_torch_does_the_work(ran, monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    result = shap(kit.skip())
    assert f"{package} cannot be imported" in result.settings["runtime_note"]
    kit.assert_shapley(result, masked(kit.skip(), X[:1]), 4)


def test_inputs_of_another_shape_run_in_torch(ran):
    model, larger = kit.skip(), kit.noise(4, 6, shape=(3, 12, 10))
    fitted = kit.explainer(model, layers="pool")
    ran.clear()
    result = fitted.explain(larger, target=0)
    assert not ran
    kit.assert_near(result.examples.probability, model(larger).softmax(1)[:, 0].detach(), 1e-5)


def test_a_nan_is_not_hidden_by_a_fused_step(ran):
    def spoiled(x):
        return x * torch.nan

    with pytest.raises(ValueError, match="NaN"):
        ics.intervene(kit.skip(), X, {"spoiled": ics.Edit(spoiled)}, progress=False)


def test_the_model_and_the_random_state_are_left_as_they_were(ran, recwarn):
    model = kit.seeded(Variant).train()

    def snapshot():
        return [
            [(m.training, len(m._forward_hooks), len(m._forward_pre_hooks), sorted(vars(m))) for m in model.modules()],
            [value.tolist() for value in (*model.state_dict().values(), X, torch.get_rng_state())],
            [p.requires_grad for p in model.parameters()],
            [random.getstate(), np.random.get_state()[1].tolist(), torch.get_num_threads()],
        ]

    before = snapshot()
    assert shap(model).settings["runtime"] == "onnxruntime"
    assert kit.explainer(model, layers="late").explain(X).settings["runtime"] == "onnxruntime"
    assert snapshot() == before
    assert not recwarn.list


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize("start", ["threads", *({"fork"} & {*multiprocessing.get_all_start_methods()})])
def test_workers_get_the_exported_model(ran, start):
    fitted, many = kit.explainer(layers="late"), kit.noise(40, 9, 0)
    pool = ThreadPoolExecutor(2) if start == "threads" else ProcessPoolExecutor(2, multiprocessing.get_context(start))
    with pool as executor:
        kit.assert_same(fitted.explain(many, executor=executor), fitted.explain(many), 1e-5)
        kit.assert_shapley(shap(kit.skip(), X[:2], executor=executor), masked(kit.skip(), X[:1]), 4)


def test_a_wrong_setting_is_refused(monkeypatch):
    monkeypatch.setenv("ICSWIDGET_RUNTIME", "onnx")
    with pytest.raises(ValueError, match='Set it to "torch" or "auto"'):
        shap(kit.skip())


def test_results_say_what_ran(tmp_path):
    small, function = shap(kit.skip()), kit.on_masks(kit.linear_game(4)[0], 4)
    assert (small.settings["runtime"], function.settings["runtime"]) == ("torch", "function")
    small.save(tmp_path / "result.ics")
    assert ics.load(tmp_path / "result.ics").settings["runtime_note"] == small.settings["runtime_note"]


@pytest.mark.slow
def test_a_real_model_takes_it_up_for_a_long_job_only(resnet, monkeypatch):
    monkeypatch.delenv("ICSWIDGET_RUNTIME", raising=False)
    (model, processor), cat = resnet, [ics.datasets.cat().picture]
    x = processor(cat, return_tensors="pt")["pixel_values"]
    running, _ = opened(model, x)
    with plain_torch():
        running.expect(40)
        assert "too short" in running.runtime["runtime_note"]
        running.expect(600)
        assert running.runtime["runtime"] == "onnxruntime"
        kit.assert_near(running.logits({"": x.flip(-2)}), model(x.flip(-2)).logits, 1e-5)


def test_onnx_runtime_is_told_not_to_report_its_use(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    onnx_runtime.onnxruntime()
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
