"""A copy of the module tree that shares the weights, so that nothing done here reaches the user's model."""

import copy
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn

from icswidget.models.devices import HALF, fitting_in_memory
from icswidget.support.limits import require_memory
from icswidget.support.randomness import recalling_on_interrupt
from icswidget.support.references import Redirection

COPIED_DEPTH = 3  # of the plain containers among a module's attributes; what lies deeper is shared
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
    if isinstance(module, _PARALLEL):
        return unwrap(module.module)
    inner = module._modules.get("_orig_mod") if isinstance(module._modules, dict) else None
    return module if inner is None else unwrap(inner)


def named(root: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """Yield every module under each of its names, with wrappers left out."""
    waiting = [("", root)]
    while waiting:
        prefix, module = waiting.pop()
        module = unwrap(module)
        yield prefix, module
        if is_script(module):
            continue
        for name, child in reversed(list(module._modules.items())):
            if child is not None:
                waiting.append((f"{prefix}.{name}" if prefix else name, child))


def plain_names(name: str) -> list[str]:
    """What a layer's name may be once wrappers are gone, most literal first."""
    name = name.replace("_orig_mod.", "")
    return [name, name.removeprefix("module."), re.sub(r"(^|(?<=\.))module\.", "", name)]


def private_copy(model: nn.Module, widen: bool = True, copied: list[Any] | None = None) -> nn.Module:
    """Make a copy that is in eval mode and frozen. With `widen`, half-precision tensors become float32.

    The modules' attributes are copied, down to `COPIED_DEPTH` in plain containers. Other objects are shared, unless
    they lead back to the model; those that had to be copied for that reason are added to `copied`.
    """
    if widen:
        size = sum(p.numel() for p in model.parameters() if p.dtype in HALF and p.is_cpu)
        require_memory(4 * size, "A float32 copy of the model", "Use a machine with more memory.")
    originals = list({id(module): module for _, module in named(model)}.values())
    copier = _Copier(originals, widen)
    filled = [copier.fill(module) for module in originals if not is_script(module)]
    for module in filled:
        _settle(module)
    if copied is not None:
        copied += copier.redirect.copied
    return copier.copy_of(model)


class _Copier:
    """Starts from an empty copy of each module, so that whatever refers to a module can be pointed at its copy."""

    def __init__(self, modules: Sequence[nn.Module], widen: bool) -> None:
        self._widen = widen
        self._tensors: dict[int, torch.Tensor] = {}
        self._modules = {
            id(module): copy.deepcopy(module).eval() if is_script(module) else object.__new__(type(module))
            for module in modules
        }
        # A bound method here would make a cycle, and the copies would outlive their use.
        self.copy_of = partial(_copy_of, self._modules)
        self.redirect = Redirection(self.copy_of)
        # The object that a hook belongs to is left as it is, as it often holds the model only to record from it.
        self._redirect_hook = Redirection(self.copy_of, open_objects=False)

    def fill(self, module: nn.Module) -> nn.Module:
        """Give the module's copy its attributes, and return it."""
        empty = self._modules[id(module)]
        for name, value in list(vars(module).items()):
            if name in ("_forward_hooks", "_forward_pre_hooks"):
                vars(empty)[name] = OrderedDict((key, self._redirect_hook(hook)) for key, hook in list(value.items()))
            else:
                vars(empty)[name] = self._mirror(value, 0)
        return empty

    def _mirror(self, value: Any, depth: int) -> Any:
        if isinstance(value, str | int | float):
            return value
        if isinstance(value, torch.Tensor):
            if id(value) not in self._tensors:
                self._tensors[id(value)] = self._tensor(value)
            return self._tensors[id(value)]
        if depth < COPIED_DEPTH and type(value) in (dict, OrderedDict):
            return type(value)((key, self._mirror(item, depth + 1)) for key, item in list(value.items()))
        if depth < COPIED_DEPTH and type(value) in (list, tuple, set):
            return type(value)(self._mirror(item, depth + 1) for item in value)
        return self.redirect(value)

    def _tensor(self, value: torch.Tensor) -> torch.Tensor:
        with fitting_in_memory("A float32 copy of the model", value.device):
            shared = value.detach().float() if self._widen and value.dtype in HALF else value.detach()
        if not isinstance(value, nn.Parameter):
            return shared.clone()  # a forward pass may write to a buffer
        return nn.Parameter(shared.clone() if shared.is_inference() else shared, requires_grad=False)


def _copy_of(copies: Mapping[int, nn.Module], value: Any) -> Any:
    return copies.get(id(unwrap(value)), value) if isinstance(value, nn.Module) else value


def _settle(module: nn.Module) -> None:
    """Make a copy safe to run and to differentiate, with no effect on the weights that it shares."""
    # The flag is set directly: an overridden train() may write to the shared weights.
    vars(module).update(training=False, _compiled_call_impl=None)
    module._backward_hooks.clear()
    module._backward_pre_hooks.clear()
    if isinstance(module, nn.Embedding | nn.EmbeddingBag) and module.max_norm is not None:
        module.weight = nn.Parameter(module.weight.clone(), requires_grad=False)  # renormalised in place
    if type(module).forward in (nn.LSTM.forward, nn.GRU.forward, nn.RNN.forward):
        vars(module).update(training=True, dropout=0.0)  # the same pass, but cuDNN has no backward one in eval mode
    _allow_batches(module)
    if isinstance(module, nn.TransformerEncoder):
        module.use_nested_tensor = False
    if isinstance(module, nn.TransformerEncoderLayer):
        module.register_forward_pre_hook(_no_change)  # any hook turns off the fused path, which skips its children


def _allow_batches(module: nn.Module) -> None:
    """GPT-2 and Llama refuse a batch if they have no pad token, though ours hold no padding."""
    config = vars(module).get("config")
    if "ForSequenceClassification" in type(module).__name__ and getattr(config, "pad_token_id", 0) is None:
        vars(module)["config"] = copy.copy(config)
        vars(vars(module)["config"])["pad_token_id"] = -1  # which no token has


class OriginalModelError(ValueError):
    """The private copy called a module of the user's model, which would have changed it."""


@contextmanager
def guarding(originals: Sequence[nn.Module], reached: list[nn.Module]) -> Iterator[None]:
    """Stop this thread before it runs one of the user's modules in training mode. One in eval mode joins `reached`."""
    thread = threading.get_ident()
    ids = set(map(id, originals))

    def check(module: nn.Module, _: Any) -> None:
        if threading.get_ident() == thread and id(module) in ids:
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


def has_global_hooks() -> bool:
    """Whether torch calls some forward hook for every module."""
    return bool(nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks)


def has_hooks(model: nn.Module) -> bool:
    """Whether a pass through a private copy calls any hook of the user's."""
    for module in model.modules():
        hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
        if any(hook is not _no_change for hook in hooks):
            return True
    return has_global_hooks()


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
            return handle((name, count), lambda both=(args, kwargs): real(*both[0], **both[1]), (args, kwargs))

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
