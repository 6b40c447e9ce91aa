"""The user's settings of torch, a GPU's generator and its coarse arithmetic, all without a GPU."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import icswidget as ics
from tests import kit
from tests.widgets.front import ask

pytestmark = pytest.mark.filterwarnings("ignore")
X, HALVE = kit.EXAMPLES, {"half": ics.Edit(lambda x: x / 2)}


@pytest.fixture
def set_default_device():
    """A tensor that is made on the device "meta" has no values, and mixes with no other."""
    yield lambda: torch.set_default_device("meta")
    torch.set_default_device(None)


def audited(model):
    pictures = kit.pictures(12, 0, 0) + kit.pictures(12, 1, 1)
    options = {"labels": [0] * 12 + [1] * 12, "preprocess": kit.to_tensor, "n": 2, "progress": False}
    return ics.audit(model, pictures, **options).result.overview.effect.fillna(0)


def explored(model):
    concepts = {**kit.CONCEPTS, **HALVE}
    widget = ics.explore(model, X, concepts, negatives=kit.NEGATIVES, layers="conv", target=0, steps=8, **kit.FEW)
    return widget.result.local.effect


ENTRY_POINTS = {
    "explore": explored,
    "audit": audited,
    "intervene": lambda model: ics.intervene(lambda x: model(x).numpy(), X, HALVE, progress=False).local.effect,
    "compare": lambda model: kit.exact_shap(model, X[:1], features=ics.revel.Grid(2)).explanation(0, "SHAP").weights,
    "counterfactual_effect": lambda model: ics.counterfactual_effect(model, [X, X / 2]),
}


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_a_default_device_changes_nothing(set_default_device, entry_point):
    model = kit.skip() if entry_point == "explore" else kit.balanced()
    expected = ENTRY_POINTS[entry_point](model)
    set_default_device()
    kit.assert_near(ENTRY_POINTS[entry_point](model), expected, 1e-6)


def test_workers_have_the_default_device_that_the_model_relies_on(set_default_device):
    model = kit.skip()

    def function(x):
        assert torch.zeros(1).is_meta
        return model(x)

    set_default_device()
    with ThreadPoolExecutor(1) as executor:
        result = ics.intervene(function, X, HALVE, 0, executor=executor, progress=False)
    kit.assert_near(result.examples.probability, model(X).softmax(1)[:, 0].detach(), 1e-5)


def test_a_background_job_has_the_default_device_that_the_model_relies_on(set_default_device):
    seen = set()

    def noting(logits):
        seen.add((threading.current_thread() is threading.main_thread(), torch.zeros(1).device.type))
        return logits

    model = kit.Then(kit.skip(), noting)
    set_default_device()
    widget = ics.explore(model, X, HALVE, target=0, progress=False)
    model.net.fc.weight.data *= 2
    assert "error" not in ask(widget, "refresh")
    assert seen == {(True, "meta"), (False, "meta")}
    kit.assert_near(widget.result.examples.probability, model(X).softmax(1)[:, 0].detach(), 1e-5)


class Coarse(nn.Module):
    """As a GPU does, it turns to TensorFloat-32 for batches of some sizes. The last column has no weight."""

    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(3, 16), nn.Linear(16, 2)
        self.first.weight.data[:, 1] *= 0.002
        self.first.weight.data[:, 2] = 0

    def forward(self, x):
        hidden = self.first(x).relu()
        if len(x) > 50:
            cut = (hidden.detach().view(torch.int32) & -(2**13)).view(torch.float32)
            hidden = hidden + (cut - hidden.detach())
        return 8 * self.last(hidden)


@pytest.mark.parametrize("entry_point", ["intervene", "explain"])
def test_coarse_rounding_is_no_effect_and_a_small_effect_is_kept(entry_point):
    model = kit.seeded(Coarse).requires_grad_(False)
    table = pd.DataFrame(kit.noise(80, 0, shape=(3,)).numpy(), columns=["large", "small", "unused"])
    table.loc[40:, ["small", "unused"]] = 0.0  # an edit leaves these alone, so its batch is smaller
    edits = {name: ics.Edit({name: 0.0}) for name in ("small", "unused")}
    if entry_point == "intervene":
        effects = ics.intervene(model, table, edits, 1, progress=False).local.effect
    else:
        effects = ics.ConceptExplainer(model, edits, **kit.FEW).explain(table, target=1).local.effect
    assert not effects.xs("unused", level="concept").any()
    small = effects.xs("small", level="concept").to_numpy()[:40]
    before, after = (
        model(torch.tensor(rows[:40].to_numpy()).float()).softmax(1) for rows in (table, table.assign(small=0.0))
    )
    kit.assert_near(small, (before - after)[:, 1], 0.02)


def test_a_model_with_an_autocast_of_its_own_is_not_taken_for_random():
    class Mixed(kit.Skip):
        def forward(self, x):
            with torch.autocast("cpu"):
                return super().forward(x * (1 + 2e-3 * len(x))).float()  # as kernels differ with the batch

    model = kit.seeded(Mixed)
    result = kit.explainer(model).explain(X, target=1)
    kit.assert_near(result.examples.probability, model(X).softmax(1)[:, 1].detach(), 2e-2)


@pytest.mark.parametrize("device", ["cpu", "cuda", "mps"])
def test_the_callers_autocast_is_off_in_every_pass(device):
    model, seen = kit.skip(), set()

    def function(x):
        seen.add(torch.is_autocast_enabled(device))
        return model(x)

    torch.set_autocast_enabled(device, True)
    try:
        ics.intervene(function, X, HALVE, progress=False)
        assert torch.is_autocast_enabled(device)
    finally:
        torch.set_autocast_enabled(device, False)
    assert seen == {False}


def test_a_gpus_generator_is_seeded_and_put_back(monkeypatch):
    generator, model = torch.Generator().manual_seed(5), kit.skip()
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_rng_state_all", lambda: [generator.get_state()])
    monkeypatch.setattr(torch.cuda, "set_rng_state_all", lambda states: generator.set_state(states[0]))
    monkeypatch.setattr(torch.cuda, "manual_seed_all", generator.manual_seed)

    def noisy(x):
        return model(x) + torch.randn(len(x), 3, generator=generator)

    found = []
    for _ in range(2):
        torch.rand(3, generator=generator)
        before = generator.get_state()
        found.append(ics.intervene(noisy, X, HALVE, 0, progress=False).local.effect)
        assert generator.get_state().equal(before)
    assert found[0].equals(found[1])


@pytest.mark.parametrize(
    ("module", "name"), [(random, "setstate"), (np.random, "set_state"), (torch, "set_rng_state"), (np.random, "seed")]
)
def test_an_interrupt_while_the_generators_are_exchanged_leaves_them_as_they_were(monkeypatch, module, name):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    def interrupt(*arguments):
        if interrupts:
            raise interrupts.pop()
        real(*arguments)

    model, real, interrupts = kit.skip(), getattr(module, name), [KeyboardInterrupt()]
    torch.rand(3)
    before = states()
    monkeypatch.setattr(module, name, interrupt)
    with pytest.raises(KeyboardInterrupt):
        ics.intervene(model, X, HALVE, progress=False)
    assert states() == before


WORKER_IS_DRAWING = threading.Event()


def slow_and_noisy(x):
    if threading.current_thread() is not threading.main_thread():
        WORKER_IS_DRAWING.set()
        time.sleep(0.3)
    return torch.randn(len(x), 3) - 5


def test_an_interrupted_cell_gets_the_generators_back_from_its_worker():
    class Interrupted(ThreadPoolExecutor):
        def submit(self, *arguments):
            super().submit(*arguments)
            assert WORKER_IS_DRAWING.wait(60)
            raise KeyboardInterrupt

    torch.manual_seed(77)
    with Interrupted(1) as executor:
        with pytest.raises(KeyboardInterrupt):
            ics.intervene(slow_and_noisy, X, HALVE, 0, executor=executor, progress=False)
        assert torch.initial_seed() == 77
