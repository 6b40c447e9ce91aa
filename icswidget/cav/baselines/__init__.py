"""What an example is compared with. A new baseline is a file in this folder and an entry in this list."""

import os
from typing import Any

from icswidget.cav.baselines.base import Baseline
from icswidget.cav.baselines.entropy import MAX_ENTROPY
from icswidget.cav.baselines.inputs import AVERAGE_ACTIVATION, BLACK, MEAN, MEDIAN, NOISE, WHITE, own_baseline
from icswidget.cav.baselines.removal import FORGETTING, OCCLUDING, ConceptForgetting, forgetting
from icswidget.cav.engine import Engine
from icswidget.data.dataset import Dataset
from icswidget.data.samples import main_input
from icswidget.models.reading import as_dataset

BASELINES = [AVERAGE_ACTIVATION, MEAN, MEDIAN, BLACK, WHITE, NOISE, MAX_ENTROPY, OCCLUDING, FORGETTING]


def named_baseline(given: Any) -> Baseline | None:
    """Find the baseline that `given` names, or give None for a source. Refuse a string that is neither."""
    if isinstance(given, Baseline):
        return given
    if isinstance(given, ConceptForgetting):
        return forgetting(given.strength)
    if not isinstance(given, str):
        return None
    known = {baseline.name: baseline for baseline in BASELINES}
    if given not in known and not os.path.exists(os.path.expanduser(given)):
        raise ValueError(f"baseline={given!r} is neither a file nor a known name. Choose from: {', '.join(known)}.")
    return known.get(given)


def as_baseline(given: Any, engine: Engine, examples: Dataset) -> Baseline:
    """Give the baseline that the user named, or make one of their own items."""
    if named := named_baseline(given):
        return named
    if not engine.has_layers:  # there is no ICS to start from it
        return AVERAGE_ACTIVATION
    is_one_input = getattr(given, "shape", None) == main_input(engine.torch_model.network.probes[0]).shape
    items = given[None] if is_one_input and examples.modality.model_ready else given
    return own_baseline(as_dataset(items, "baseline", engine.setup.preprocessor, made_by_hand=True))
