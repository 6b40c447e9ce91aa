"""From the arguments of `ConceptExplainer` to its first state."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from torch import nn

from icswidget.cav.engine import Engine, EngineCell, Unbound
from icswidget.cav.options import Fitting
from icswidget.cav.probes import check_probe
from icswidget.data.dataset import Allowance
from icswidget.explaining.concepts import read_concepts, require_found_in
from icswidget.models.layers import require_module
from icswidget.models.private import plain_torch
from icswidget.models.setup import set_up
from icswidget.models.torch_model import ModelSetup
from icswidget.support.cache import DiskCache


def new_state(model: Any, concepts: Any, arguments: Mapping[str, Any]) -> EngineCell:
    """Read the concepts and fit those that have items. With `concepts` of None, there are none yet."""
    check_probe(arguments["probe"])
    fitting = Fitting.among(arguments)
    setup = torch_setup(model, arguments)
    progress = arguments["progress"]
    definitions, negatives = read_concepts(concepts, arguments["negatives"], setup.preprocessor, progress)
    require_found_in(setup, definitions)

    layers = arguments["layers"]
    is_several = isinstance(layers, Iterable) and not isinstance(layers, str | nn.Module)
    wanted = list(layers) if is_several else [layers]
    if not wanted:
        raise ValueError("layers is empty. Name one, or leave it out for the layer that enters the classifier.")
    if not negatives and not any(definition.data for definition in definitions.values()):
        return EngineCell(Unbound.of(setup, definitions, fitting, wanted, progress))
    with plain_torch():
        return EngineCell(Engine.fit(setup, definitions, negatives, fitting, wanted, progress, Allowance()))


def torch_setup(model: Any, arguments: Mapping[str, Any]) -> ModelSetup:
    """Check the arguments that say what a torch model is, how it is fed, and where its activations are kept."""
    names = ("preprocess", "class_names", "output", "batch_size", "modality")
    setup = set_up(model, *(arguments[name] for name in names))
    require_module(setup.module)
    if arguments["cache_dir"] is None:
        return setup
    return replace(setup, folder=DiskCache(arguments["cache_dir"], arguments["cache_gb"]))
