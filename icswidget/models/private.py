"""A copy of the module tree that shares the weights, so that nothing done here reaches the user's model."""

import copy
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from icswidget.models.configs import allow_batches
from icswidget.models.devices import fitting_in_memory
from icswidget.support.limits import require_memory
from icswidget.support.randomness import recalling_on_interrupt
from icswidget.support.references import Redirection

HALF = (torch.float16, torch.bfloat16)
COPIED_DEPTH = 3
_PARALLEL = nn.DataParallel, nn.parallel.DistributedDataParallel
_AUTOCAST_DEVICES = ("cpu", "cuda", "mps", "xpu")
CallId = tuple[str, int]  # a module's name, and which of its calls this is, from 1


def is_script(module: nn.Module) -> bool:
    return isinstance(module, getattr(torch.jit, "ScriptModule", ()))  # torch is removing TorchScript


def holds_script(model: Any) -> bool:
    """Whether a module or a function is TorchScript, or has some among its modules."""
    if isinstance(model, nn.Module):
        return any(map(is_script, model.modules()))
    return type(model).__name__ in ("ScriptFunction", "ScriptMethod")


def unwrap(module: nn.Module) -> nn.Module:
    """The module inside `torch.compile`, `DataParallel` and `DistributedDataParallel`."""
    while True:
        if isinstance(module, _PARALLEL):
            module = module.module
        elif (inner := module._modules.get("_orig_mod") if isinstance(module._modules, dict) else None) is not None:
            module = inner
        else:
            return module


def named(module: nn.Module, prefix: str = "") -> Iterator[tuple[str, nn.Module]]:
    """Every module under each of its names, with wrappers left out."""
    waiting = [(prefix, module)]
    while waiting:
        prefix, module = waiting.pop()
        yield prefix, (module := unwrap(module))
        if not is_script(module):
            children = reversed(list(module._modules.items()))
            waiting += [
                (f"{prefix}.{name}" if prefix else name, child) for name, child in children if child is not None
            ]


def plain_names(name: str) -> list[str]:
    """What a layer's name may be once wrappers are gone, most literal first."""
    name = name.replace("_orig_mod.", "")
    return [name, name.removeprefix("module."), re.sub(r"(^|(?<=\.))module\.", "", name)]


def private_copy(model: nn.Module, widen: bool = True, copied: list[Any] | None = None) -> nn.Module:
    """In eval mode and frozen. With `widen`, half-precision tensors become float32.

    The modules' attributes are copied, down to `COPIED_DEPTH` in plain containers. Other objects are shared, unless
    they lead back to the model; those that had to be copied for that reason are added to `copied`.
    """
    originals = {id(module): module for _, module in named(model)}
    copies: dict[int, Any] = {
        key: copy.deepcopy(module).eval() if is_script(module) else object.__new__(type(module))
        for key, module in originals.items()
    }
    if widen:
        size = sum(p.numel() for p in model.parameters() if p.dtype in HALF and p.is_cpu)
        require_memory(4 * size, "A float32 copy of the model", "Use a machine with more memory.")

    def tensor(value: torch.Tensor) -> torch.Tensor:
        with fitting_in_memory("A float32 copy of the model", value.device):
            shared = value.detach().float() if widen and value.dtype in HALF else value.detach()
        if not isinstance(value, nn.Parameter):
            return shared.clone()  # a forward pass may write to a buffer
        return nn.Parameter(shared.clone() if shared.is_inference() else shared, requires_grad=False)

    def own(module: Any) -> Any:
        return copies.get(id(unwrap(module)), module) if isinstance(module, nn.Module) else module

    # The object that a hook belongs to is left as it is, as it often holds the model only to record from it.
    redirect, redirect_hook = Redirection(own), Redirection(own, open_objects=False)

    def mirror(value: Any, depth: int = 0) -> Any:
        if isinstance(value, str | int | float):
            return value
        if isinstance(value, torch.Tensor):
            if id(value) not in copies:
                copies[id(value)] = tensor(value)
            return copies[id(value)]
        if depth < COPIED_DEPTH and type(value) in (dict, OrderedDict):
            return type(value)((key, mirror(item, depth + 1)) for key, item in list(value.items()))
        if depth < COPIED_DEPTH and type(value) in (list, tuple, set):
            return type(value)(mirror(item, depth + 1) for item in value)
        return redirect(value)

    for key, module in originals.items():
        if not is_script(module):
            for name, value in list(vars(module).items()):
                hooks = name in ("_forward_hooks", "_forward_pre_hooks")
                vars(copies[key])[name] = (
                    OrderedDict((k, redirect_hook(v)) for k, v in list(value.items())) if hooks else mirror(value)
                )
    for key in originals:
        if not is_script(copies[key]):
            _settle(copies[key])
    if copied is not None:
        copied += redirect.copied
    return copies[id(unwrap(model))]


def _settle(module: nn.Module) -> None:
    # The flag is set directly: an overridden train() may write to the shared weights.
    vars(module).update(training=False, _compiled_call_impl=None)
    module._backward_hooks.clear()
    module._backward_pre_hooks.clear()
    if isinstance(module, nn.Embedding | nn.EmbeddingBag) and module.max_norm is not None:
        module.weight = nn.Parameter(module.weight.clone(), requires_grad=False)  # renormalised in place
    if type(module).forward in (nn.LSTM.forward, nn.GRU.forward, nn.RNN.forward):
        vars(module).update(training=True, dropout=0.0)  # the same pass, but cuDNN has no backward one in eval mode
    allow_batches(module)
    if isinstance(module, nn.TransformerEncoder):
        module.use_nested_tensor = False
    if isinstance(module, nn.TransformerEncoderLayer):
        module.register_forward_pre_hook(_no_change)  # any hook turns off the fused path, which skips its children


class OriginalModelError(ValueError):
    """The private copy called a module of the user's model, which would have changed it."""


@contextmanager
def guarding(originals: Sequence[nn.Module], reached: list[nn.Module]) -> Iterator[None]:
    """Stops this thread before it runs one of the user's modules in training mode. One in eval mode joins `reached`."""
    thread, own = threading.get_ident(), set(map(id, originals))

    def check(module: nn.Module, _: Any) -> None:
        if threading.get_ident() == thread and id(module) in own:
            if module.training:
                raise OriginalModelError(
                    f"The model reaches its own {type(module).__name__} through a wrapper or a global name that "
                    "icswidget cannot follow, and running that in training mode would change it. "
                    "Call model.eval() first, or pass the model without the wrapper."
                )
            reached.append(module)

    with nn.modules.module.register_module_forward_pre_hook(check):
        yield


def _no_change(*_: object) -> None:
    return None


def has_hooks(modules: Sequence[nn.Module]) -> bool:
    """Whether a pass through these modules of a private copy calls any hook of the user's."""
    everywhere = nn.modules.module._global_forward_hooks, nn.modules.module._global_forward_pre_hooks
    own = (hooks for module in modules for hooks in (module._forward_hooks, module._forward_pre_hooks))
    return any(hook is not _no_change for hooks in (*everywhere, *own) for hook in hooks.values())


@contextmanager
def intercept(
    modules: Mapping[str, nn.Module], handle: Callable[[CallId, Callable[..., Any], Any], Any]
) -> Iterator[None]:
    """For one pass, `handle(call, run, args)` answers each call of these modules; `run()` makes the real call,
    and `run(args)` makes it with other arguments.

    A forward hook cannot skip a module, so this stands in front of the module and its hooks alike.
    """

    def stand_in(name: str, real: Callable[..., Any]) -> Callable[..., Any]:
        count = 0

        def answer(*args: Any, **kwargs: Any) -> Any:
            nonlocal count
            count += 1
            return handle((name, count), lambda given=(args, kwargs): real(*given[0], **given[1]), (args, kwargs))

        return answer

    try:
        for name, module in modules.items():
            vars(module)["_call_impl"] = stand_in(name, module._call_impl)
        yield
    finally:
        for module in modules.values():
            vars(module).pop("_call_impl", None)


@contextmanager
def plain_torch() -> Iterator[None]:
    """Undo the caller's inference mode and autocast, and keep no graph unless one is asked for."""
    with torch.inference_mode(False), torch.no_grad(), recalling_on_interrupt(), ExitStack() as stack:
        for device_type in filter(torch.is_autocast_enabled, _AUTOCAST_DEVICES):
            stack.enter_context(torch.autocast(device_type, enabled=False))
        yield
