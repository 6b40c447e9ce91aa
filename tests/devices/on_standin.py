"""Run by test_standin.py, in a process of its own."""

import functools

import pytest
import torch
from torch import nn

from icswidget import revel
from icswidget.models import network
from icswidget.support import limits
from tests import kit
from tests.devices.checks import CHECKS, numbers, weights
from tests.devices.standin import DEVICE, accelerator, moved

pytestmark = pytest.mark.filterwarnings("ignore")
ERRORS = [
    torch.OutOfMemoryError("CUDA out of memory."),
    RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)"),
]


def put(thing):
    return moved(thing) if isinstance(thing, nn.Module) else thing.to(DEVICE)


@functools.cache
def on_cpu(name):
    return CHECKS[name](lambda thing: thing)


def test_the_stand_in_has_a_devices_rules():
    with accelerator(float64=False):
        x, rnn = put(torch.ones(1, 2, 3)), put(nn.LSTM(3, 3).eval())
        for error, step in (
            ("float64", x.double),
            ("same device", lambda: x + torch.ones(3)),
            ("training mode", lambda: rnn(x)[0].sum().backward()),
        ):
            with pytest.raises((TypeError, RuntimeError), match=error):
                step()


@pytest.mark.parametrize("name", CHECKS)
@pytest.mark.parametrize("float64", [True, False], ids=["like CUDA", "like MPS"])
def test_the_numbers_are_the_cpus(name, float64):
    expected = on_cpu(name)
    with accelerator(float64):
        kit.assert_near(CHECKS[name](put), expected)


@pytest.mark.parametrize("error", ERRORS, ids=["CUDA", "MPS"])
def test_running_out_of_memory_shrinks_the_batch_or_is_refused(error):
    def both(move):
        model, x = move(kit.skip()), move(kit.EXAMPLES)
        found = kit.explainer(model, layers="conv", bootstraps=3).explain(x, target=0, steps=16)
        return numbers(found), *(
            weights(kit.exact_shap(one, x[:1], features=revel.Grid(2))) for one in (model, lambda v: model(v))
        )

    expected = both(lambda thing: thing)
    with accelerator(False, 6 * 6 * 64, error) as rules:
        for found, wanted in zip(both(put), expected, strict=True):
            kit.assert_near(found, wanted)
        assert rules.refusals >= 3
        model, rules.most_values = put(kit.skip()), 600
        with pytest.raises(ValueError, match=r"does not fit in the memory of standin:0.*move the model to the CPU"):
            kit.explainer(model)


class Split(nn.Module):
    """`kit.skip()` with its stem on the CPU, its later layers on the device, and its first weight among those."""

    def __init__(self, put):
        super().__init__()
        net = kit.skip()
        self.fc, self.late, self.stem, self.put = put(net.fc), put(net.late), net.stem, put

    def forward(self, x):
        return 6 * self.fc(self.late(self.put(self.stem(x).tanh())).mean((2, 3)))


@pytest.mark.parametrize("layer", ["stem", "late"])
def test_activations_go_to_the_device_of_the_layer_that_takes_them(layer):
    def found(move):
        return numbers(kit.explainer(Split(move), layers=layer).explain(kit.EXAMPLES, target=0, steps=8))

    expected = found(lambda thing: thing)
    with accelerator():
        kit.assert_near(found(put), expected)


def test_a_float32_copy_on_the_device_is_not_checked_against_the_hosts_memory(monkeypatch):
    from icswidget.models.module_copy import private_copy

    model = nn.Linear(4200, 4200, dtype=torch.float16)
    monkeypatch.setattr(limits, "free_memory", lambda: 10**6)
    with pytest.raises(ValueError, match="A float32 copy of the model would need"):
        private_copy(model)
    with accelerator(out_of_memory=ERRORS[1]) as rules:
        assert private_copy(put(model)).weight.dtype == torch.float32
        rules.most_values = 10**6
        with pytest.raises(ValueError, match="A float32 copy of the model does not fit in the memory of standin"):
            private_copy(model)


def test_a_devices_rounding_is_allowed_for_in_records_on_the_cpu(monkeypatch):
    """As TensorFloat-32 does, this model rounds differently with the size of the batch."""
    with accelerator(float64=False):
        model = put(kit.Then(kit.skip(), lambda logits: logits * (1 + 4e-4 * (len(logits) % 3))))
        with pytest.raises(ValueError, match="with the rest of the batch"):
            kit.explainer(model)
        monkeypatch.setattr(network, "rounding_on", lambda device: 5e-3 * (device == DEVICE))
        found = kit.explainer(model, layers="net.late").explain(kit.EXAMPLES, target=0)
    kit.assert_same(found, kit.explainer(layers="late").explain(kit.EXAMPLES, target=0), 1e-2)
    assert not any("whole model" in note for note in found.notes)
