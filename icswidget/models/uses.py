"""Following a model's inputs through a pass: what depends on which, and what is first done to each."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from icswidget.data.preprocessor import Use
from icswidget.models.steps import tensors_in

_RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell"}
_ATTENTION = {"scaled_dot_product_attention", "multi_head_attention_forward"}
_SPECTRA = {"stft", "fft_rfft", "fft_fft"}
_LOOKUPS = {"embedding", "embedding_bag", "one_hot"}
_SECOND_IS_A_PATTERN = {"to", "type_as", "expand_as", "view_as", "reshape_as"}


class InputTracer(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._origins = WeakTensorKeyDictionary()
        self._given: dict[str, Any] = {}
        self._uses: dict[str, Use | None] = {}
        self._widths: dict[str, int] = {}  # of the inputs that have been through a linear layer: what that took

    def start(self, batch: Mapping[str, Any]) -> None:
        self._given = dict(batch)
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
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "")
        if (
            name.startswith("new_")
            or name.endswith("_like")
            or (name == "__get__" and not isinstance(result, torch.Tensor))
        ):
            return result
        given = tensors_in((args, kwargs))
        origins = frozenset[str]().union(*map(self.origins, given[:1] if name in _SECOND_IS_A_PATTERN else given))
        for made in tensors_in(args[0] if name == "__setitem__" else result) if origins else ():
            self._origins[made] = origins
        if name == "_pack_padded_sequence":
            for key in self.origins(given[1]) - self.origins(given[0]):
                self._uses.setdefault(key, Use("lengths"))
        if given:
            self._note(name, given)
        return result

    def _note(self, name: str, given: list[torch.Tensor]) -> None:
        x, keys = given[0], self.origins(given[0])
        if len(self._given) == 1 and not isinstance(next(iter(self._given.values())), torch.Tensor):
            keys = frozenset(self._given)  # an array cannot be followed, but a lone input is what the model works on
        for key in keys - self._uses.keys():
            sides = tuple(self._given[key].shape[1:])
            if name in _LOOKUPS and "float" not in str(self._given[key].dtype):
                self._uses[key] = Use("lookup")
            elif name in _LOOKUPS or name == "linear":
                self._widths.setdefault(key, x.shape[-1])
            elif use := _use(name, given):
                if key in self._widths or name in _ATTENTION:  # only a length that it kept shows what this runs along
                    kept = any(side in use.lengths and side > 2 for side in sides) and len(sides) > 1
                    use = use._replace(channels=self._widths.get(key, 0), channels_last=True) if kept else None
                self._uses[key] = use


def _use(name: str, given: list[torch.Tensor]) -> Use | None:
    shape = tuple(given[0].shape)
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
    (height, width), (rows, columns) = shape[-2:], given[1].shape[-2:]
    if shape[-3] == 1 and width > 2 * height and (rows == height or (rows == 1 and columns > 1)):
        return Use("sequence", height, (width,))
    return Use("planes", shape[-3], shape[-2:])
