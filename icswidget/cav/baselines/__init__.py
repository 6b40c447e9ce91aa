"""What an example is compared with. A new baseline is a file in this folder and an entry in this list."""

import os
from typing import Any

from icswidget.cav.baselines.base import Baseline
from icswidget.cav.baselines.blank import BLACK, NOISE, WHITE
from icswidget.cav.baselines.entropy import MAX_ENTROPY
from icswidget.cav.baselines.negatives import AVERAGE_ACTIVATION, MEAN, MEDIAN
from icswidget.cav.baselines.own import own_baseline
from icswidget.cav.baselines.removal import FORGETTING, OCCLUDING, ConceptForgetting, forgetting
from icswidget.cav.engine import Engine
from icswidget.data.dataset import Dataset
from icswidget.data.samples import main_input
from icswidget.models.reading import as_dataset

BASELINES = [AVERAGE_ACTIVATION, MEAN, MEDIAN, BLACK, WHITE, NOISE, MAX_ENTROPY, OCCLUDING, FORGETTING]


def named_baseline(given: Any) -> Baseline | None:
    """None if `given` is a source. A string that is neither a name nor a path is refused."""
    if isinstance(given, Baseline | ConceptForgetting):
        return given if isinstance(given, Baseline) else forgetting(given.strength)
    known = {baseline.name: baseline for baseline in BASELINES}
    if isinstance(given, str) and given not in known and not os.path.exists(os.path.expanduser(given)):
        raise ValueError(f"baseline={given!r} is neither a file nor a known name. Choose from: {', '.join(known)}.")
    return known.get(given) if isinstance(given, str) else None


def as_baseline(given: Any, engine: Engine, examples: Dataset) -> Baseline:
    if named := named_baseline(given):
        return named
    lone = getattr(given, "shape", None) == main_input(engine.model.network.probes[0]).shape
    items = given[None] if lone and examples.modality.model_ready else given
    return own_baseline(as_dataset(items, "baseline", engine.setup.preprocessor, made_by_hand=True))
