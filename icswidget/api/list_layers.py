"""A model's layers as a table."""

from typing import Any

import pandas as pd
from torch import nn

from icswidget.models.layers import Site, default_site, require_module, site_of
from icswidget.models.module_copy import plain_torch
from icswidget.models.network import Network
from icswidget.models.output_detection import OutputRequest
from icswidget.models.reading import as_dataset
from icswidget.models.setup import set_up
from icswidget.support.docstrings import with_shared_docs


@with_shared_docs
def list_layers(model: nn.Module, examples: Any, preprocess: Any = None) -> pd.DataFrame:
    """List a model's layers, to choose those in which to look for concepts.

    Args:
        {model.torch}
        examples: A few inputs to try the model on, in any form that `ics.explore` takes.
        {preprocess}

    Returns:
        A DataFrame with a row for each call of each layer, in the order in which they finish. Layers that never run
        come last. Its columns are these:

        - `name` is what `layers=` and `layer=` take, and `type` is the module's class.
        - `shape` is that of one example's activation.
        - `usable` says whether concepts can be scored there, and `reason` says why not.
        - `bypassed` says whether a skip connection goes around the layer. Prefer layers that are not bypassed.
        - `default` marks the layer that is used when none is named.

    Example:
        >>> layers = ics.list_layers(model, "photos/zebra", processor)
        >>> layers[layers.usable & ~layers.bypassed].name.tolist()
    """
    setup = set_up(model, preprocess)
    dataset = as_dataset(examples, "examples", setup.preprocessor)
    with plain_torch():
        network = Network(require_module(setup.module), setup.preprocessor, dataset, OutputRequest("raw"), None)
    trace = network.trace
    default = default_site(network) if trace.classifier else None
    sites = [site_of(trace, call) for call in trace.calls.values()]
    if default and default.before:
        sites.append(default)
    rows = []
    for site in sorted(sites, key=lambda site: site.time):
        kind = type(network.modules[site.call.id[0]]).__name__
        reason = _obstacle(site, trace.rows)
        shape = _without_batch_axis(site.shape, trace.rows)
        rows.append((site.name, kind, shape, not reason, reason, site.call.bypassed, site == default))
    for name, module in network.modules.items():
        if not trace.counts[name]:
            rows.append((name, type(module).__name__, None, False, "never runs", False, False))
    return pd.DataFrame(rows, columns=["name", "type", "shape", "usable", "reason", "bypassed", "default"])


def _obstacle(site: Site, rows: int) -> str:
    """Say why concepts cannot be scored at this site, or nothing if they can."""
    if site.shape is None:
        return "returns no floating-point tensor"
    if not site.call.has_gradient:
        return f"no gradient reaches {'its first tensor' if len(site.call.shapes) > 1 else 'it'} from the output"
    return "" if rows in site.shape else "has no axis with one entry for each example"


def _without_batch_axis(shape: tuple[int, ...] | None, rows: int) -> tuple[int, ...] | None:
    if not shape or rows not in shape:
        return shape
    axis = shape.index(rows)
    return shape[:axis] + shape[axis + 1 :]
