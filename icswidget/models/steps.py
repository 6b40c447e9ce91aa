"""Watching the steps of a pass, to see what made the tensor that it returns."""

import sys
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from enum import Enum, auto
from functools import cache
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakTensorKeyDictionary

from icswidget.models.devices import HALF_ROUNDING, rounding_on
from icswidget.models.private import HALF

_LINEAR = {"linear", "bilinear", "addmm", "addmv", "baddbmm", "matmul", "rmatmul", "mm", "bmm", "mv", "einsum"}
_LINEAR |= {"conv1d", "conv2d", "conv3d", "convolution"}
_SQUEEZING = {"exp", "clamp", "clip", "hardtanh", "tanh", "erf"}
_INVERTING = {"reciprocal", "rdiv", "rtruediv"}
_LOGARITHMS = {"log", "log1p", "logit"}
_JOINING = {"cat", "concat", "concatenate", "stack", "hstack", "vstack", "column_stack"}
_WRITING = {"copy", "setitem"}
_REARRANGING = {"view", "unsafe_view", "reshape", "squeeze", "unsqueeze", "flatten", "expand", "alias", "get"}
_REARRANGING |= {"getitem", "select", "slice", "index", "index_select", "t", "transpose", "permute", "dropout"}
_REARRANGING |= {"detach", "clone", "contiguous", "tensor", "as_tensor", "to", "to_copy", "type", "type_as"}
_REARRANGING |= {"cpu", "cuda", "float", "double", "half", "bfloat16"}
_RECENT, _MOST_RECENT_VALUES = 16, 2**16  # the tensors that are kept to recognise values that have left torch

# Makes a step, given its plain name, its positional arguments and a function that runs it.
Observer = Callable[[str, Any, Callable[[], Any]], Any]


class Ending(Enum):
    """What the last steps show of a tensor."""

    UNKNOWN = auto()  # it was made where nothing can be watched, as in NumPy
    LINEAR = auto()  # straight from a linear layer
    SCORES = auto()  # computed from such values, with nothing that bounds them
    SQUEEZED = auto()  # by a tanh, a clamp, a gate or the like, which need not make probabilities
    SIGMOID = auto()
    SOFTMAX = auto()
    MIXED = auto()  # computed from probabilities, as their mean is
    LOG_SIGMOID = auto()
    LOG_SOFTMAX = auto()


_SQUASHES = {
    "sigmoid": Ending.SIGMOID,
    "expit": Ending.SIGMOID,
    "softmax": Ending.SOFTMAX,
    "log_sigmoid": Ending.LOG_SIGMOID,
    "log_sigmoid_forward": Ending.LOG_SIGMOID,
}
_FINAL = {**_SQUASHES, "log_softmax": Ending.LOG_SOFTMAX, "hardsigmoid": Ending.MIXED, "ndtr": Ending.MIXED}
_LOGGED = {Ending.SIGMOID: Ending.LOG_SIGMOID, Ending.SOFTMAX: Ending.LOG_SOFTMAX}
PROBABILITIES = {Ending.SIGMOID, Ending.SOFTMAX, Ending.MIXED}


def tensors_in(value: Any) -> list[torch.Tensor]:
    """Of the arguments or the result of one of torch's functions. It runs for each, where pytrees would be slow."""
    if isinstance(value, tuple | list | dict):
        return [
            tensor for part in (value.values() if isinstance(value, dict) else value) for tensor in tensors_in(part)
        ]
    return [value] if isinstance(value, torch.Tensor) else []


def same_values(made: torch.Tensor, values: torch.Tensor) -> bool:
    if made.numel() != values.numel():
        return False
    values = values.detach().cpu()
    return torch.equal(made.detach().cpu().reshape(values.shape).to(values), values)


def _plain_name(function: Any) -> str:
    """The same for `torch.sigmoid`, `Tensor.sigmoid_` and an exported graph's `aten.sigmoid.default`."""
    return getattr(function, "__name__", "").partition(".")[0].strip("_").removeprefix("special_")


class _Functions(TorchFunctionMode):
    def __init__(self, observer: Observer) -> None:
        super().__init__()
        self._observer = observer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        return self._observer(_plain_name(func), (*args, *kwargs.values()), lambda: func(*args, **kwargs))


class _Operators(TorchDispatchMode):
    """TorchScript calls none of torch's Python functions, and is seen only at this level."""

    def __init__(self, observer: Observer) -> None:
        super().__init__()
        self._observer = observer

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _plain_name(func) in ("local_scalar_dense", "item") and not isinstance(args[0], torch.Tensor):
            return args[0]  # a frozen graph's constant arrives as a number, which the operator refuses
        with torch._C.DisableTorchFunction():  # other watchers have seen this step already
            return self._observer(_plain_name(func), (*args, *kwargs.values()), lambda: func(*args, **kwargs))


@cache
def _uncompiled_functions() -> type[_Functions]:
    """Made when first needed, since it imports torch's compiler, which takes seconds."""

    class Uncompiled(_Functions):
        __torch_function__ = torch.compiler.disable(_Functions.__torch_function__)

    return Uncompiled


def watching(observer: Observer, scripted: bool) -> AbstractContextManager[Any]:
    """For this thread alone. `scripted` watches the operators, which TorchScript needs and not every pass allows."""
    if scripted:
        return _Operators(observer)
    if "torch._dynamo" in sys.modules:  # the pass may call a compiled model, which would compile the observer too
        return _uncompiled_functions()(observer)
    return _Functions(observer)


class LastSquash:
    """The last softmax or sigmoid of a pass. Its input keeps the digits that its output rounds away."""

    def __init__(self) -> None:
        self.input: torch.Tensor | None = None
        self.output: torch.Tensor | None = None

    def __call__(self, name: str, arguments: Any, run: Callable[[], Any]) -> Any:
        if name not in _SQUASHES:
            return run()
        given = tensors_in(arguments)[0]
        before = given.clone() if given.ndim <= 2 else given  # scores may be overwritten, by this step or a later one
        result = run()
        self.input, self.output = before, tensors_in(result)[0]
        return result


class History:
    """Notes, for each tensor of a pass, its ending and the linear steps that it was computed through."""

    def __init__(self, comes_from_inputs: Callable[[torch.Tensor], object]) -> None:
        self.squash = LastSquash()
        self.rounding = 0.0  # of the coarsest linear step, as on a GPU or under the model's own autocast
        self._comes_from_inputs = comes_from_inputs
        self._endings = WeakTensorKeyDictionary()
        self._ancestors = WeakTensorKeyDictionary()  # a bit for each linear step
        self._linear_steps = 0
        self._recent: deque[tuple[torch.Tensor, Ending]] = deque(maxlen=_RECENT)

    def __call__(self, name: str, arguments: Any, run: Callable[[], Any]) -> Any:
        given = tensors_in(arguments)
        result = self.squash(name, arguments, run)
        made = given[:1] if name == "setitem" else tensors_in(result)
        if not made or name.startswith("new_") or name.endswith("_like"):
            return result
        ancestors = self._ancestors_of(given)
        if name in _LINEAR:
            ancestors |= 1 << self._linear_steps
            self._linear_steps += 1
            halved = made[0].dtype in HALF
            self.rounding = max(self.rounding, HALF_ROUNDING if halved else rounding_on(made[0].device))
        ending = self._ending_of_step(name, given)
        for tensor in made:
            self._ancestors[tensor] = ancestors
            if tensor.is_floating_point():
                self._note(tensor, ending, written=any(tensor is argument for argument in given))
        return result

    def ending(self, tensor: torch.Tensor) -> Ending:
        """Values that left torch, and came back as they were, have the ending that they left with."""
        if (known := self._followed(tensor)) is not Ending.UNKNOWN:
            return known
        return next((ending for made, ending in reversed(self._recent) if same_values(made, tensor)), Ending.UNKNOWN)

    def precedes(self, early: torch.Tensor, late: torch.Tensor) -> bool:
        """Whether `late` went through every linear step that `early` did, and more."""
        some, more = self._ancestors_of([early]), self._ancestors_of([late])
        return some != more and some & more == some

    def share_a_head(self, first: torch.Tensor, second: torch.Tensor) -> bool:
        """Whether both went through the same linear steps, as logits and their probabilities do."""
        return self._ancestors_of([first]) == self._ancestors_of([second])

    def _followed(self, tensor: torch.Tensor) -> Ending:
        """The inputs themselves count as scores."""
        if tensor in self._endings:
            return self._endings[tensor]
        return Ending.SCORES if tensor.is_floating_point() and self._comes_from_inputs(tensor) else Ending.UNKNOWN

    def _ancestors_of(self, tensors: Iterable[torch.Tensor]) -> int:
        ancestors = 0
        for tensor in tensors:
            ancestors |= self._ancestors.get(tensor, 0)
        return ancestors

    def _note(self, tensor: torch.Tensor, ending: Ending, written: bool) -> None:
        if written and tensor._base is not None and self._endings.get(tensor) is not ending:
            self._endings[tensor._base] = Ending.UNKNOWN  # only a part of it may have changed
        self._endings[tensor] = ending
        if ending is not Ending.UNKNOWN and tensor.layout == torch.strided and tensor.numel() <= _MOST_RECENT_VALUES:
            self._recent.append((tensor.detach().clone(), ending))

    def _ending_of_step(self, name: str, given: list[torch.Tensor]) -> Ending:
        endings = [self._followed(tensor) for tensor in given]
        known = set(endings) - {Ending.UNKNOWN}
        if name in _FINAL:
            return _FINAL[name]
        if name in _LINEAR:
            return Ending.MIXED if known & PROBABILITIES and all(map(_are_weights, given)) else Ending.LINEAR
        if not known:
            return Ending.SCORES if any(map(self._comes_from_inputs, given)) else Ending.UNKNOWN
        if name in _SQUEEZING and not known & PROBABILITIES:
            return _exponentiated(known) if name == "exp" else Ending.SQUEEZED
        if name in _REARRANGING:
            return endings[0]
        if name in _JOINING | _WRITING and len(known) == 1:
            return known.pop()
        if name in _WRITING:
            return Ending.UNKNOWN
        if name in _LOGARITHMS:
            return _LOGGED.get(endings[0], Ending.SCORES) if name == "log" else Ending.SCORES
        if known <= PROBABILITIES or (name in _INVERTING and known == {Ending.SQUEEZED}):  # 1 / (1 + exp(-z))
            return Ending.MIXED
        return Ending.SQUEEZED if known & PROBABILITIES or known == {Ending.SQUEEZED} else Ending.SCORES


def _are_weights(tensor: torch.Tensor) -> bool:
    """Whether it can take part in an average of probabilities, or in a sum of them over groups of classes."""
    return bool(((tensor >= 0) & (tensor <= 1)).all())


def _exponentiated(endings: set[Ending]) -> Ending:
    return next((plain for plain, logged in _LOGGED.items() if endings == {logged}), Ending.SQUEEZED)
