"""What every `Model` offers the layers above it, and how a backend is added."""

import cloudpickle
import numpy as np
import pytest
import torch

import icswidget as ics
from icswidget.models import backends
from icswidget.models.backends.base import Backend
from icswidget.models.module_copy import plain_torch
from icswidget.models.reading import as_dataset
from icswidget.models.setup import open_model, set_up
from tests import kit

X = kit.EXAMPLES


def opened(model, examples, opening=open_model):
    setup = set_up(model)
    dataset = as_dataset(examples, "examples", setup.preprocessor)
    with plain_torch():
        return opening(setup, dataset), dataset


def bound(module, examples):
    return opened(module, examples, lambda setup, dataset: setup.bind(dataset))


def with_head(module, examples):
    model, dataset = bound(module, examples)
    with plain_torch():
        return model.with_heads([model.site("late")], []), dataset


def as_function(module, examples):
    return opened(lambda x: module(x), examples)


@pytest.mark.filterwarnings("ignore:.*LeafSpec")
@pytest.mark.parametrize("make", [opened, bound, with_head, as_function])
def test_predictions_are_the_models_own_here_and_on_a_worker(make):
    model, dataset = make(kit.skip(), X)
    expected = kit.skip()(X).detach()
    assert model.version.change() is None
    for predict in (model.predict, cloudpickle.loads(cloudpickle.dumps(model.predict))):
        with plain_torch():
            logits, classes = predict(dataset)
        assert logits.dtype == torch.float64
        kit.assert_near(logits, expected, 1e-5)
        assert classes.tolist() == expected.argmax(1).tolist()


def test_a_worker_gets_neither_the_users_module_nor_what_is_cached():
    model, dataset = with_head(module := kit.skip(), X)
    size = len(cloudpickle.dumps(model.predict))
    module.notes = np.zeros(10**5)
    model.cache.put("large", np.zeros(10**5))
    with plain_torch():
        list(model.activations.stream(dataset, ["late"]))
    assert len(cloudpickle.dumps(model.predict)) < size + 1000


def test_the_version_costs_no_pass_until_it_is_asked_for_and_copies_share_it():
    rows = []
    model, _ = opened(kit.Then(kit.skip(), lambda logits: rows.append(len(logits)) or logits), X)
    assert rows == [2, 1, 1]  # two items together, and each alone
    renamed = model.with_class_names(list("abc"))
    assert renamed.version is model.version
    assert rows == [2, 1, 1, 1]
    assert (renamed.class_names, model.class_names) == (list("abc"), list("012"))


def test_a_bound_model_without_heads_refuses_an_output_that_depends_on_the_batch():
    model, dataset = bound(kit.Then(kit.skip(), lambda logits: logits - logits.mean(0)), X)
    with pytest.raises(ValueError, match="changes with the rest of the batch"):
        model.batch_size(dataset)


def test_a_listed_backend_runs_masks_and_activations(monkeypatch):
    rows = []

    class Rounded(Backend):
        rounding = 1e-2

        def expect(self, passes):
            self.ready = True

        def run(self, batch, name):
            rows.append(len(batch[""]))
            rounded = {key: x.half().float() for key, x in batch.items()}
            return [self.forward.read(self.forward(self.forward.network.module, rounded, name))]

        @property
        def runtime(self):
            return {"runtime": "rounded", "runtime_note": "Inputs were rounded to float16.", "precision": "float16"}

    monkeypatch.setattr(backends, "BACKENDS", [Rounded, *backends.BACKENDS])
    concepts = kit.explainer(layers="late").explain(X, target=1)
    assert sum(rows) >= len(kit.NEGATIVES) + len(X)
    kit.assert_near(concepts.examples.probability, kit.skip()(X.half().float()).softmax(1)[:, 1].detach(), 1e-6)
    masks = ics.revel.evaluate(kit.skip(), X[:1], features=ics.revel.Grid(2), progress=False)
    assert concepts.settings["runtime"] == masks.settings["runtime"] == "rounded"
    model, _ = opened(kit.skip(), X)
    assert model.rounding == 0
    model.expect(1)
    assert model.rounding == Rounded.rounding
