"""What belongs to the user stays as it was: the model, and the global random generators."""

import functools
import random
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import icswidget as ics
from icswidget import revel
from icswidget.support.randomness import seeded_draws
from tests import kit
from tests.models.test_twins import assert_twins, both


def by_closure(forward):
    @functools.wraps(forward)
    def wrapper(x):
        return forward(x)

    return wrapper


def by_global_name(forward):
    cell = {"original": forward}
    exec("def wrapper(x):\n    return (lambda: original(x))()", cell)
    return cell["wrapper"]


class Timed:
    def __init__(self, forward):
        self.forward = forward

    def __call__(self, x):
        return self.forward(x)


def compiled(forward):
    return torch.compile(forward, backend="eager")


WRAPPERS = {
    "compiled": compiled,
    "closure": by_closure,
    "closure around compiled": lambda forward: by_closure(compiled(by_closure(forward))),
    "default argument": lambda forward: lambda x, original=forward: original(x),
    "global name": by_global_name,
    "callable object": Timed,
    "partial": lambda forward: functools.partial(lambda held, x: held["forward"](x), {"forward": forward}),
    "bound again": lambda forward: types.MethodType(lambda self, x: forward(x), forward.__self__),
    "autocast": lambda forward: torch.autocast("cpu", enabled=False)(forward),
}


def state_of(model):
    return {name: value.tolist() for name, value in model.state_dict().items()}


@pytest.mark.slow
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapped_forward_runs_on_the_private_copy(wrap):
    model = kit.skip().train()
    model.forward, model.stem.forward = wrap(model.forward), wrap(model.stem.forward)
    assert_twins(both(model, "late"), both(kit.skip(), "late"))
    assert state_of(model) == state_of(kit.skip())


def test_a_wrapper_around_a_compiled_forward_keeps_its_own_effect():
    model = kit.skip()
    inner = compiled(model.forward)
    model.forward = functools.wraps(inner)(lambda x: 3 * inner(x))
    assert_twins(both(model), both(kit.Then(kit.skip(), lambda logits: 3 * logits)))


def test_a_wrapper_that_cannot_be_followed_is_refused_before_it_changes_the_model():
    model = kit.skip()
    model.forward = functools.lru_cache(maxsize=0)(model.forward)
    options = {"features": revel.Grid(2), "repeats": 1, "progress": False}
    widget = ics.compare(model, kit.EXAMPLES[:1], **options)
    assert widget.result.scores.equals(revel.evaluate(kit.skip(), kit.EXAMPLES[:1], **options).scores)
    model.train()
    for work in (lambda: kit.explainer(model), lambda: revel.evaluate(model, kit.EXAMPLES[:1], **options)):
        with pytest.raises(ValueError, match=r"cannot follow.*model\.eval\(\)"):
            work()
    assert state_of(model) == state_of(kit.skip())


def seed_all():
    random.seed(1)
    np.random.seed(1)
    torch.manual_seed(1)


def draw():
    return random.random(), np.random.rand(), torch.rand(1).item()


def beside_seeded_draws(work):
    """`work()` on another thread, while this one draws as a user's next cell would."""
    with ThreadPoolExecutor(1) as pool:
        seed_all()
        future, drawn = pool.submit(work), []
        while not future.done():
            drawn.append(draw())
            threading.Event().wait(0.0005)
    drawn.append(draw())
    seed_all()
    assert drawn == [draw() for _ in drawn]
    return future.result()


def test_work_on_another_thread_leaves_the_generators_alone_and_keeps_its_numbers():
    model = kit.skip()

    def work():
        compared = revel.evaluate(model, kit.EXAMPLES[:2], features=revel.Grid(4), progress=False)
        return compared.scores, kit.explainer(model).explain(kit.EXAMPLES).summary

    for background, foreground in zip(beside_seeded_draws(work), work(), strict=True):
        assert background.equals(foreground)


def test_torch_draws_the_same_numbers_in_the_background_from_another_generator():
    def work():
        with seeded_draws(7):
            x = torch.ones(3, 4, 2, 2)
            drawn = [nn.functional.dropout(x), nn.functional.dropout2d(x), torch.rand(2), torch.randn(3), x.bernoulli()]
            drawn += [torch.randint(9, (4,)), torch.randint(2, 9, (1,)), torch.randperm(5), torch.empty(2).uniform_()]
            return [values.tolist() for values in (*drawn, torch.normal(x), torch.multinomial(torch.ones(9), 3))]

    assert beside_seeded_draws(work) == work()
