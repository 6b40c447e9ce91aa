"""A model's layers as a table."""

from typing import Any

import pandas as pd
from torch import nn

from icswidget.data.reading import as_dataset
from icswidget.models.deciding import Request
from icswidget.models.layers import default_site, require_module, site_of
from icswidget.models.network import Network
from icswidget.models.private import plain_torch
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
        network = Network(require_module(setup.module), setup.preprocessor, dataset, Request("raw"), None)
    trace = network.trace
    default = default_site(network) if trace.classifier else None
    sites = [site_of(trace, call) for call in trace.calls.values()] + ([default] if default and default.before else [])
    rows = []
    for site in sorted(sites, key=lambda site: site.time):
        shape = site.call.input_shape if site.before else site.call.shape
        if shape is None:
            reason = "returns no floating-point tensor"
        elif not site.call.has_gradient:
            reason = f"no gradient reaches {'its first tensor' if len(site.call.shapes) > 1 else 'it'} from the output"
        elif trace.rows not in shape:
            reason = "has no axis with one entry for each example"
        else:
            reason = ""
        if shape and trace.rows in shape:
            axis = shape.index(trace.rows)
            shape = shape[:axis] + shape[axis + 1 :]
        kind = type(network.modules[site.call.id[0]]).__name__
        rows.append((site.name, kind, shape, not reason, reason, site.call.bypassed, site == default))
    counts = trace.counts
    rows += [
        (name, type(module).__name__, None, False, "never runs", False, False)
        for name, module in network.modules.items()
        if not counts[name]
    ]
    return pd.DataFrame(rows, columns=["name", "type", "shape", "usable", "reason", "bypassed", "default"])
