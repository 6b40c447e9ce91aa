"""Baselines made from the common negatives."""

from icswidget.cav.baselines.base import Baseline, FixedStarts, needs_numbers
from icswidget.cav.definitions.base import not_in_file
from icswidget.cav.engine import Engine
from icswidget.data.dataset import Dataset


def _needs_negatives(engine: Engine) -> str | None:
    if engine.bank.negatives:
        return None
    return (
        "is made from the common negatives, and there are none. Pass negatives=, "
        'or another baseline such as "black" or "max_entropy"'
    )


def _average(engine: Engine, layer: str, _: Dataset) -> FixedStarts:
    assert engine.bank.negatives is not None
    if (average := engine.bank.negatives.averages.get(engine.bank.spaces[layer])) is None:
        raise not_in_file(layer)
    return FixedStarts([average])


def _typical(kind: str) -> Baseline:
    def starts(engine: Engine, layer: str, _: Dataset) -> FixedStarts:
        assert engine.bank.negatives is not None
        sample = engine.bank.negatives.typical_input(kind, engine.setup.preprocessor)
        return FixedStarts([engine.model.activations.one(sample, f"the {kind} baseline", layer).activation])

    return Baseline(kind, f"{kind} input", starts, lambda engine: _needs_negatives(engine) or needs_numbers(engine))


AVERAGE_ACTIVATION = Baseline("average_activation", "average negative", _average, _needs_negatives)
MEAN, MEDIAN = _typical("mean"), _typical("median")
