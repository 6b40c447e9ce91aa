"""Watching the steps of a pass, to see what is done to its inputs and what made the tensor that it returns."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from enum import Enum, auto
from functools import cache
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakTensorKeyDictionary

from icswidget.data.preprocessor import Use
from icswidget.models.devices import HALF, HALF_ROUNDING, rounding_on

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
_RECENT = 16  # tensors are kept, to recognise values that have left torch
_MOST_RECENT_VALUES = 2**16  # a larger tensor is no batch of class scores
_RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell"}
_ATTENTION = {"scaled_dot_product_attention", "multi_head_attention_forward"}
_SPECTRA = {"stft", "fft_rfft", "fft_fft"}
_LOOKUPS = {"embedding", "embedding_bag", "one_hot"}
_SECOND_IS_A_PATTERN = {"to", "type_as", "expand_as", "view_as", "reshape_as"}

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
    """The tensors among a function's arguments or in its result. This runs at each step, where pytrees are slow."""
    if not isinstance(value, tuple | list | dict):
        return [value] if isinstance(value, torch.Tensor) else []
    tensors = []
    for part in value.values() if isinstance(value, dict) else value:
        tensors += tensors_in(part)
    return tensors


def same_values(tensor: torch.Tensor, values: torch.Tensor) -> bool:
    if tensor.numel() != values.numel():
        return False
    values = values.detach().cpu()
    return torch.equal(tensor.detach().cpu().reshape(values.shape).to(values), values)


def _plain_name(function: Any) -> str:
    """The same for `torch.sigmoid`, `Tensor.sigmoid_` and an exported graph's `aten.sigmoid.default`."""
    return getattr(function, "__name__", "").partition(".")[0].strip("_").removeprefix("special_")


def _takes_only_a_shape(name: str) -> bool:
    """Whether the step's result owes nothing to its operand's values, as with `new_zeros` and `ones_like`."""
    return name.startswith("new_") or name.endswith("_like")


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
    """Watch this thread alone. `scripted` watches operators, which TorchScript needs and not every pass allows."""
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
        x = tensors_in(arguments)[0]
        before = x.clone() if x.ndim <= 2 else x  # scores may be overwritten, by this step or a later one
        result = run()
        self.input = before
        self.output = tensors_in(result)[0]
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
        operands = tensors_in(arguments)
        result = self.squash(name, arguments, run)
        outputs = operands[:1] if name == "setitem" else tensors_in(result)
        if not outputs or _takes_only_a_shape(name):
            return result
        ancestors = self._ancestors_of(operands)
        if name in _LINEAR:
            ancestors |= 1 << self._linear_steps
            self._linear_steps += 1
            halved = outputs[0].dtype in HALF
            self.rounding = max(self.rounding, HALF_ROUNDING if halved else rounding_on(outputs[0].device))
        ending = self._ending_of_step(name, operands)
        for tensor in outputs:
            self._ancestors[tensor] = ancestors
            if tensor.is_floating_point():
                self._note(tensor, ending, written=any(tensor is argument for argument in operands))
        return result

    def ending(self, tensor: torch.Tensor) -> Ending:
        """Values that left torch, and came back as they were, have the ending that they left with."""
        known = self._followed(tensor)
        if known is not Ending.UNKNOWN:
            return known
        for recent, ending in reversed(self._recent):
            if same_values(recent, tensor):
                return ending
        return Ending.UNKNOWN

    def precedes(self, early: torch.Tensor, late: torch.Tensor) -> bool:
        """Whether `late` went through every linear step that `early` did, and more."""
        some = self._ancestors_of([early])
        more = self._ancestors_of([late])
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

    def _ending_of_step(self, name: str, operands: list[torch.Tensor]) -> Ending:
        endings = [self._followed(tensor) for tensor in operands]
        known = set(endings) - {Ending.UNKNOWN}
        if name in _FINAL:
            return _FINAL[name]
        if name in _LINEAR:
            return Ending.MIXED if known & PROBABILITIES and all(map(_are_weights, operands)) else Ending.LINEAR
        if not known:
            return Ending.SCORES if any(map(self._comes_from_inputs, operands)) else Ending.UNKNOWN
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


class InputTracer(TorchFunctionMode):
    """Follows a model's inputs through a pass: what depends on which, and what is first done to each."""

    def __init__(self) -> None:
        super().__init__()
        self._origins = WeakTensorKeyDictionary()
        self._inputs: dict[str, Any] = {}
        self._uses: dict[str, Use | None] = {}
        self._widths: dict[str, int] = {}  # of the inputs that have been through a linear layer: what that took

    def start(self, batch: Mapping[str, Any]) -> None:
        self._inputs = dict(batch)
        for key, value in batch.items():
            if isinstance(value, torch.Tensor):
                self._origins[value] = frozenset([key])

    def origins(self, tensor: torch.Tensor) -> frozenset[str]:
        """The inputs that a tensor was computed from."""
        return self._origins.get(tensor, frozenset())

    @property
    def uses(self) -> dict[str, Use]:
        return {key: use for key, use in self._uses.items() if use}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if _takes_only_a_shape(name) or (name == "__get__" and not isinstance(result, torch.Tensor)):
            return result
        operands = tensors_in((args, kwargs))
        sources = operands[:1] if name in _SECOND_IS_A_PATTERN else operands
        if origins := frozenset[str]().union(*map(self.origins, sources)):
            for tensor in tensors_in(args[0] if name == "__setitem__" else result):
                self._origins[tensor] = origins
        if name == "_pack_padded_sequence":
            for key in self.origins(operands[1]) - self.origins(operands[0]):
                self._uses.setdefault(key, Use("lengths"))
        if operands:
            self._note(name, operands)
        return result

    def _note(self, name: str, operands: list[torch.Tensor]) -> None:
        keys = self.origins(operands[0])
        if len(self._inputs) == 1 and not isinstance(next(iter(self._inputs.values())), torch.Tensor):
            keys = frozenset(self._inputs)  # an array cannot be followed, but a lone input is what the model works on
        for key in keys - self._uses.keys():
            sides = tuple(self._inputs[key].shape[1:])
            if name in _LOOKUPS and "float" not in str(self._inputs[key].dtype):
                self._uses[key] = Use("lookup")
            elif name in _LOOKUPS or name == "linear":
                self._widths.setdefault(key, operands[0].shape[-1])
            elif use := _use(name, operands):
                if key in self._widths or name in _ATTENTION:  # only a length that it kept shows what this runs along
                    kept = any(side in use.lengths and side > 2 for side in sides) and len(sides) > 1
                    use = use._replace(channels=self._widths.get(key, 0), channels_last=True) if kept else None
                self._uses[key] = use


def _use(name: str, operands: list[torch.Tensor]) -> Use | None:
    shape = tuple(operands[0].shape)
    if name in _RECURRENT or name in _ATTENTION or name == "_pack_padded_sequence":
        return Use("sequence", shape[-1], shape[:-1], channels_last=True)
    if name in _SPECTRA:
        return Use("sequence", 0, shape[-1:])
    if name == "conv1d":
        return Use("sequence", shape[-2], shape[-1:])
    if name == "conv3d":
        return Use("blocks", shape[-4], shape[-3:])
    if name != "conv2d":
        return None
    # A kernel one row high, or as high as the input, runs along time alone, as in networks for EEG.
    height, width = shape[-2:]
    rows, columns = operands[1].shape[-2:]
    if shape[-3] == 1 and width > 2 * height and (rows == height or (rows == 1 and columns > 1)):
        return Use("sequence", height, (width,))
    return Use("planes", shape[-3], shape[-2:])
