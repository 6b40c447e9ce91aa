"""Real concepts that a model ignores: its weights are at right angles to how the concept moves the activations."""

import numpy as np
import pandas as pd
import torch
from torch import nn

import icswidget as ics
from icswidget import datasets

SIDE, EXAMPLES = 50, 30


def blind_to(shift, weight):
    """A linear classifier of flat or nested rows, with no weight along `shift`."""
    layer = nn.Linear(*weight.shape[::-1], bias=False)
    layer.weight.data = weight - (weight @ shift)[:, None] * shift / (shift @ shift)
    return nn.Sequential(nn.Flatten(), layer)


def drawn(trial, in_one_column):
    """Correlated normal numbers, to which the concept adds a column's worth or a mixture of all."""
    generator = torch.Generator().manual_seed(trial)
    mixing = torch.eye(24) + 0.2 * torch.randn(24, 24, generator=generator)
    shift = 3 * torch.eye(24)[0] if in_one_column else 0.6 * torch.randn(24, generator=generator)
    rows = torch.randn(3 * SIDE + EXAMPLES, 24, generator=generator) @ mixing
    return blind_to(shift, 0.4 * torch.randn(2, 24, generator=generator)), rows, rows + shift


def planted_activations():
    """A trained network's last weights, and its activations with each attribute and without it."""
    net = datasets.planted_model(datasets.planted(3000, tied={"stamp": 0.8, "tint": 0.5, "stripes": 0.6}))
    data = datasets.planted(2000, seed=1)

    @torch.no_grad()
    def pooled(images):
        return net[:-1](torch.from_numpy(images).permute(0, 3, 1, 2) / 255)

    for name, has in data.attributes.astype(bool).items():
        having, lacking = (pooled(one.images[has]) for one in (data, datasets.planted(2000, seed=1, without=name)))
        yield blind_to((having - lacking).mean(0), net[-1].weight.data), lacking, having


def outcome(model, lacking, having, trial, nested, **options):
    """Nested rows are no table, so no column can be measured and the verdict rests on the resampled items alone."""
    order = np.random.default_rng(trial).permutation(len(lacking))
    shape = (-1, 2, lacking.shape[1] // 2) if nested else lacking.shape
    having, lacking = having[order].reshape(shape), lacking[order].reshape(shape)
    items, negatives, examples = having[:SIDE], lacking[SIDE : 3 * SIDE], having[3 * SIDE : 3 * SIDE + EXAMPLES]
    explainer = ics.ConceptExplainer(model, {"c": items}, negatives=negatives, seed=trial, progress=False, **options)
    row = explainer.explain(examples, target=0).summary.iloc[0]
    beats_null = row.p_adjusted <= 0.05 and row.verdict != "not_encoded"
    return {"beat shuffled labels": beats_null, "get a verdict": row.verdict in ("raises", "lowers")}


def verdicts(trials, **options):
    """Count by kind of concept. A quarter of the trials are of each kind."""
    planted = list(planted_activations())
    kinds = {
        "one column of a table": lambda trial: (*drawn(trial, True), trial, False),
        "a mixture of a table's columns": lambda trial: (*drawn(trial, False), trial, False),
        "a mixture, in inputs that are no table": lambda trial: (*drawn(1000 + trial, False), trial, True),
        "a planted attribute, in a network's activations": lambda trial: (*planted[trial % 6], trial, True),
    }
    counts = {
        kind: pd.DataFrame([outcome(*make(trial), **options) for trial in range(trials // 4)]).sum()
        for kind, make in kinds.items()
    }
    return pd.DataFrame(counts).T
