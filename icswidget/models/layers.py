"""Naming and choosing the places where a model can be cut."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import nn

from icswidget.models.module_copy import is_script, named, plain_names, unwrap
from icswidget.models.network import Network
from icswidget.models.trace import Call, CallTrace
from icswidget.support.checks import nearest

_MOST_NESTING = 8  # blocks lie no deeper in any common architecture
_ANY_MODEL = "ics.explore measures edits and ics.Annotations on any model."


@dataclass(frozen=True)
class Site:
    """The output of a call, or with `before`, its first input."""

    name: str
    call: Call
    before: bool = False

    @property
    def time(self) -> int:
        return self.call.start if self.before else self.call.end

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The shape of the traced batch's activation, or None if the place holds no floating-point tensor."""
        return self.call.input_shape if self.before else self.call.shape


NO_LAYER = ""  # in the place of a layer's name, for a model whose layers cannot be read
NO_LAYER_CAUSE = "the model has no layers that can be read"


def has_layers(model: object) -> bool:
    return isinstance(model, nn.Module) and not is_script(unwrap(model))


def require_module(model: object, what: str = "This", remedy: str = _ANY_MODEL) -> nn.Module:
    """Refuse a model whose layers cannot be read. The message starts with `what` needs them."""
    if not isinstance(model, nn.Module):
        kind = type(getattr(model, "wrapped", model)).__name__
        raise TypeError(f"{what} needs a torch.nn.Module, whose layers can be read, not a {kind}. {remedy}")
    if is_script(unwrap(model)):
        raise TypeError(
            f"{what} needs layers, and those of TorchScript cannot be read, unlike those of the nn.Module that it was "
            f"made from. {remedy}"
        )
    return model


def require_no_layer_named(model: object, layers: Iterable[object]) -> None:
    """Refuse a choice of layers for a model that has none."""
    if any(layer is not None and layer != NO_LAYER for layer in layers):
        require_module(model, "Choosing a layer", "Leave out layer= and layers=. Edits and annotations need none.")


def site_of(trace: CallTrace, call: Call, before: bool = False) -> Site:
    name, number = call.id
    if trace.counts[name] > 1:
        name += f"#{number}"
    if before:
        name += ":input"
    return Site(name, call, before)


def quantized(network: Network) -> list[Call]:
    return [
        call for call in network.trace.calls.values() if ".quantized" in type(network.modules[call.id[0]]).__module__
    ]


def require_gradients_after(network: Network, site: Site | None) -> None:
    """A quantized layer passes no gradient. Beside a skip connection, a score would silently lose that layer's part."""
    if later := [call for call in quantized(network) if site is None or call.end > site.time]:
        raise ValueError(
            f"The layer {later[-1].id[0]!r} is quantized and passes no gradient, which concepts need. "
            "Pass the model from before quantization. ics.intervene and ics.compare need no gradient."
        )


def default_site(network: Network) -> Site:
    trace = network.trace
    if trace.representation:
        return site_of(trace, trace.representation)
    if trace.classifier and trace.classifier.input_shape:
        return site_of(trace, trace.classifier, before=True)
    require_gradients_after(network, None)
    raise ValueError(
        "No classifier head (a Linear or convolution with a gradient to the output) was found among its modules. "
        "Name a layer with layers=; ics.list_layers(model, examples) shows them."
    )


def find_site(layer: object, model: nn.Module, network: Network) -> Site:
    """Find a layer by its name, or by a module of the user's `model`."""
    if isinstance(layer, nn.Module):
        layer = _name_in(model, layer)
    if not isinstance(layer, str):
        raise TypeError(f"A layer is a name or a module, not {layer!r}. ics.list_layers(model, examples) shows them.")
    parts = re.fullmatch(r"(.*?)(?:#(\d+))?(:input)?", layer, re.DOTALL)
    assert parts is not None
    path, number, before = parts.groups()
    name = _first_name(layer, path, network)
    count = network.trace.counts[name]
    if not count:
        raise ValueError(f"The layer {layer!r} never runs in eval mode. Choose one that ics.list_layers calls usable.")
    if (count > 1 and not number) or not 1 <= int(number or 1) <= count:
        times = "times" if count > 1 else "time"
        raise ValueError(
            f"The layer {path!r} runs {count} {times} in a pass. Choose one call, from '{path}#1' to '{path}#{count}'."
        )
    site = site_of(network.trace, network.trace.calls[name, int(number or 1)], bool(before))
    if site.shape is None:
        raise ValueError(f"The layer {layer!r} holds no floating-point tensor. Choose another.")
    return site


def _name_in(model: nn.Module, layer: nn.Module) -> str:
    for name, module in named(model):
        if name and module is unwrap(layer):
            return name
    raise ValueError(f"The layer {type(layer).__name__} is not a part of the model. Pass one of its modules.")


def _first_name(layer: str, path: str, network: Network) -> str:
    """The name that the trace has for the module at `path`, which may have several. Messages quote `layer`."""
    aliases = {name: module for name, module in named(network.module) if name}
    alias = next((name for name in plain_names(path) if name in aliases), None)
    for name, module in aliases.items():
        if is_script(module) and f"{alias or path}.".startswith(f"{name}."):
            raise ValueError(f"The layer {layer!r} is TorchScript, which cannot be read. Choose a layer outside it.")
    if alias is None:
        raise ValueError(f"The model has no layer {layer!r}. {nearest(path, aliases)}")
    return next(name for name, module in network.modules.items() if module is aliases[alias])


def has_positions(call: Call, rows: int) -> bool:
    if call.shape is None or call.channel_axis is None:
        return False
    return call.size > rows * call.shape[call.channel_axis] and rows in call.shape[:2]


def spatial_site(trace: CallTrace, site: Site) -> Site | None:
    """The nearest layer before `site` that has positions; one that nothing bypasses where there is one."""
    earlier = [
        call
        for call in trace.calls.values()
        if call.end < site.time and call.has_gradient and has_positions(call, trace.rows)
    ]
    preferred = [call for call in earlier if not call.bypassed] or earlier
    return site_of(trace, preferred[-1]) if preferred else None


def landmarks(trace: CallTrace, most: int = 16) -> list[Site]:
    """Layers worth offering: the outermost blocks that nothing bypasses, down to a depth that keeps them few."""
    end = trace.classifier.start if trace.classifier else float("inf")
    if trace.representation:
        end = trace.representation.end + 1
    usable = [call for call in trace.calls.values() if call.shape and call.has_gradient and call.end < end]
    usable = [call for call in usable if not call.bypassed] or usable
    chosen: list[Call] = []
    for depth in range(_MOST_NESTING):
        level = [call for call in usable if sum(1 for _ in call.ancestors()) <= depth]
        # A block and the last call inside it are one place.
        level = [call for call in level if not (call.parent in level and call.parent.end == call.end + 1)]
        if chosen and len(level) > most:
            break
        chosen = level
    step = max(1, math.ceil(len(chosen) / most))
    return [site_of(trace, call) for call in reversed(chosen[::-step])]  # thinned from the end, so the last stays


def by_position(activations: torch.Tensor, channel: int | None) -> torch.Tensor:
    """Reshape (n, ...) to (n, positions, channels). With no channel axis, everything is one position's channels."""
    n = len(activations)
    if channel is None:
        return activations.reshape(n, 1, -1)
    return activations.movedim(channel + 1, -1).reshape(n, -1, activations.shape[channel + 1])


def position_shape(shape: tuple[int, ...], channel: int | None) -> tuple[int, ...]:
    return () if channel is None else shape[:channel] + shape[channel + 1 :]
