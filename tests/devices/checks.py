"""Each of these gives some numbers for a model on a device. They must equal those on the CPU.

`put` moves a model or a tensor there. They run on real devices where there are any, and always on a stand-in.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

import icswidget as ics
from icswidget import edits, revel
from tests import kit, nets
from tests.repair import test_repair


def numbers(result):
    return np.concatenate([result.local.ics, result.local.effect, result.examples.probability])


def weights(result):
    return result.explanation(0, "SHAP").weights


def concepts(put, layer):
    model = put(kit.skip())
    fitted = kit.explainer(model, {"red": put(kit.CONCEPTS["red"])}, layers=layer, bootstraps=3, permutations=7)
    with tempfile.TemporaryDirectory() as folder:
        fitted.save(Path(folder, "e"))
        loaded = ics.ConceptExplainer.load(Path(folder, "e"), model)
    x, baselines = put(kit.EXAMPLES[:2]), ["average_activation", "noise", "mean", "concept_occluding"]
    found = [
        loaded.explain(x, target=0, baseline=one, steps=8) for one in baselines + ["max_entropy"] * (layer == "pool")
    ]
    assert fitted.cav("red").is_cpu
    return np.concatenate([*map(numbers, found), fitted.concept_map(x[0], "red", target=0, steps=8).ravel()])


def probabilities_of_a_table(put):
    """Rows arrive in float64, and an average of softmaxes has no logits to take."""
    net = kit.seeded(lambda: nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2)))
    model = put(kit.Then(net, lambda logits: (logits.softmax(1) + (2 * logits).softmax(1)) / 2))
    rows = pd.DataFrame(kit.noise(60, 0, shape=(3,)).double().numpy())
    fitted = kit.explainer(model, {"high": rows[rows[0] > 0.2]}, negatives=rows[rows[0] < 0.2], layers="net.0")
    shapley = weights(kit.exact_shap(model, rows[:1], background=rows))
    return np.concatenate([numbers(fitted.explain(rows[:2], target=1)), shapley.ravel()])


def pictures_of_bytes(put):
    x, model = put(torch.from_numpy(np.stack(kit.pictures(2, 0, 0)))), put(kit.skip())
    options = {"preprocess": kit.to_tensor, "progress": False}
    widget = ics.explore(model, x, {"colour": edits.Greyscale(), "border": edits.Border()}, target=0, **options)
    return np.concatenate(
        [widget.result.local.effect, weights(kit.exact_shap(model, x, features=revel.Grid(2), **options)).ravel()]
    )


def a_function(put):
    model, x = put(kit.skip()), put(kit.EXAMPLES[:2])
    found = ics.intervene(lambda batch: model(batch), x, {"half": lambda one: one / 2}, progress=False)
    shapley = kit.exact_shap(lambda batch: model(batch), x, features=revel.Grid(2), fill=put(kit.NEGATIVES[0]))
    return np.concatenate([found.local.effect, weights(shapley).ravel()])


def several_inputs(put):
    x = {name: put(column) for name, column in nets.ledger(9, 0).items()}
    return weights(kit.exact_shap(put(kit.seeded(nets.Ledger)), {k: v[:1] for k, v in x.items()}, background=x))


def a_layer_before_a_recurrent_one(put):
    class Reading(nn.Module):
        def __init__(self):
            super().__init__()
            self.front, self.fc = nn.Linear(3, 4), nn.Linear(5, 3)
            self.rnn = nn.LSTM(4, 5, 2, batch_first=True, dropout=0.5)

        def forward(self, x, lengths):
            x = nn.utils.rnn.pack_padded_sequence(self.front(x), lengths, batch_first=True, enforce_sorted=False)
            return 20 * self.fc(self.rnn(x)[1][0][-1])

    model = put(kit.seeded(Reading))
    fitted = kit.explainer(model, {"high": nets.padded(12, 1, 1)}, negatives=nets.padded(20, 2), layers="front")
    found = fitted.explain(nets.padded(2, 3, 1), target=0, steps=8)
    assert not model.rnn.training and model.rnn.dropout == 0.5 and torch.backends.cudnn.enabled
    return np.concatenate([found.local.ics, found.local.effect])


def a_repair(put):
    x, labels = test_repair.points(60)
    model, options = put(nn.Sequential(test_repair.cheat())), {"labels": labels, "progress": False}
    mended = ics.repair(model, put(x), {"last": test_repair.turned}, **options)
    assert mended.model[0].weight.device == model[0].weight.device
    gate = ics.check(mended.model, put(x), {"last": test_repair.turned}, **options)
    return np.concatenate([mended.summary.after, gate.summary.flipped])


CHECKS = {
    "concepts at the last layer": partial(concepts, layer="pool"),
    "concepts at an early layer": partial(concepts, layer="conv"),
    **{
        check.__name__: check
        for check in (
            probabilities_of_a_table,
            pictures_of_bytes,
            a_function,
            several_inputs,
            a_layer_before_a_recurrent_one,
            a_repair,
        )
    },
}
