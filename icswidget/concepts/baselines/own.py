"""A baseline made of the user's own items."""

import torch

from icswidget.concepts.baselines.base import Baseline, FixedStarts
from icswidget.concepts.engine import Engine
from icswidget.inputs.sources import Allowance, Source
from icswidget.support.limits import require_memory


def own_baseline(items: Source) -> Baseline:
    def starts(engine: Engine, layer: str, _: Source) -> FixedStarts:
        found: list[torch.Tensor] = []
        for _part, records in engine.model.encoder.stream(items, [layer]):
            require_memory(len(items) * records[0][layer].activation.nbytes, "The baselines", "Pass fewer.")
            found += [record[layer].activation for record in records]
        return FixedStarts(found)

    items.keep_copies(Allowance())
    return Baseline("own", "your own", starts, data=items)
