"""A baseline made of the user's own items."""

import torch

from icswidget.cav.baselines.base import Baseline, FixedStarts
from icswidget.cav.engine import Engine
from icswidget.data.dataset import Allowance, Dataset
from icswidget.support.limits import require_memory

OWN_BASELINE = "own"


def own_baseline(items: Dataset) -> Baseline:
    def starts(engine: Engine, layer: str, _: Dataset) -> FixedStarts:
        found: list[torch.Tensor] = []
        for _part, records in engine.model.activations.stream(items, [layer]):
            require_memory(len(items) * records[0][layer].activation.nbytes, "The baselines", "Pass fewer.")
            found += [record[layer].activation for record in records]
        return FixedStarts(found)

    items.keep_copies(Allowance())
    return Baseline(OWN_BASELINE, "your own", starts, data=items)
