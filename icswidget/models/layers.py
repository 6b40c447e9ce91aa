"""Naming and choosing the places where a model can be cut."""

import re
from dataclasses import dataclass

from torch import nn

from icswidget.models.network import Network
from icswidget.models.private import is_script, named, plain_names, unwrap
from icswidget.models.trace import Call, Trace
from icswidget.support.checks import nearest


@dataclass(frozen=True)
class Site:
    """The output of a call, or with `before`, its first input."""

    name: str
    call: Call
    before: bool = False

    @property
    def time(self) -> int:
        return self.call.start if self.before else self.call.end


def require_module(model: object) -> nn.Module:
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"Concepts need a torch.nn.Module, whose layers can be read, not a {type(model).__name__}. "
            "To measure edits on any other model, use ics.intervene."
        )
    if is_script(unwrap(model)):
        raise TypeError("The model is TorchScript, whose layers cannot be read. Pass the nn.Module it was made from.")
    return model


def site_of(trace: Trace, call: Call, before: bool = False) -> Site:
    name, number = call.id
    return Site(name + (f"#{number}" if trace.counts[name] > 1 else "") + (":input" if before else ""), call, before)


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
    """`layer` is a name, or a module of the user's `model`."""
    if isinstance(layer, nn.Module):
        name = next((name for name, module in named(model) if name and module is unwrap(layer)), None)
        if name is None:
            raise ValueError(f"The layer {type(layer).__name__} is not a part of the model. Pass one of its modules.")
        layer = name
    if not isinstance(layer, str):
        raise TypeError(f"A layer is a name or a module, not {layer!r}. ics.list_layers(model, examples) shows them.")
    parts = re.fullmatch(r"(.*?)(?:#(\d+))?(:input)?", layer, re.DOTALL)
    assert parts is not None
    aliases = {name: module for name, module in named(network.module) if name}
    given = next((name for name in plain_names(parts[1]) if name in aliases), None)
    for name, module in aliases.items():
        if is_script(module) and f"{given or parts[1]}.".startswith(f"{name}."):
            raise ValueError(f"The layer {layer!r} is TorchScript, which cannot be read. Choose a layer outside it.")
    if given is None:
        raise ValueError(f"The model has no layer {layer!r}. {nearest(parts[1], aliases)}")
    name = next(name for name, module in network.modules.items() if module is aliases[given])
    count = network.trace.counts[name]
    if not count:
        raise ValueError(f"The layer {layer!r} never runs in eval mode. Choose one that ics.list_layers calls usable.")
    if (count > 1 and not parts[2]) or not 1 <= int(parts[2] or 1) <= count:
        raise ValueError(
            f"The layer {parts[1]!r} runs {count} time{'s' * (count > 1)} in a pass. "
            f"Choose one call, from '{parts[1]}#1' to '{parts[1]}#{count}'."
        )
    site = site_of(network.trace, network.trace.calls[name, int(parts[2] or 1)], bool(parts[3]))
    if (site.call.input_shape if site.before else site.call.shape) is None:
        raise ValueError(f"The layer {layer!r} holds no floating-point tensor. Choose another.")
    return site


def has_positions(call: Call, rows: int) -> bool:
    shape, axis = call.shape, call.channel_axis
    return shape is not None and axis is not None and call.size > rows * shape[axis] and rows in shape[:2]


def spatial_site(trace: Trace, site: Site) -> Site | None:
    """The nearest layer before `site` that has positions; one that nothing bypasses where there is one."""
    earlier = [
        call
        for call in trace.calls.values()
        if call.end < site.time and call.has_gradient and has_positions(call, trace.rows)
    ]
    found = [call for call in earlier if not call.bypassed] or earlier
    return site_of(trace, found[-1]) if found else None


def landmarks(trace: Trace, most: int = 16) -> list[Site]:
    """Layers worth offering: the outermost blocks that nothing bypasses, down to a depth that keeps them few."""
    end = trace.classifier.start if trace.classifier else float("inf")
    end = trace.representation.end + 1 if trace.representation else end
    usable = [call for call in trace.calls.values() if call.shape and call.has_gradient and call.end < end]
    usable = [call for call in usable if not call.bypassed] or usable
    chosen: list[Call] = []
    for depth in range(8):
        level = [call for call in usable if sum(1 for _ in call.ancestors()) <= depth]
        # A block and the last call inside it are one place.
        level = [call for call in level if not (call.parent in level and call.parent.end == call.end + 1)]
        if chosen and len(level) > most:
            break
        chosen = level
    return [site_of(trace, call) for call in chosen[:: -max(1, -(-len(chosen) // most))][::-1]]
