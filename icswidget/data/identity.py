"""Telling items apart by their content."""

import numbers
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import torch
import xxhash
from PIL import Image

_USUAL_TYPES = (torch.float32, torch.int64)
_SKETCH = 251  # values; a prime, so that the rows of a picture do not line up with it


def digest(item: Any) -> bytes:
    """Hash an item's content. The hash of a sample is saved in files, so it must not change between releases."""
    state = xxhash.xxh3_128()
    if isinstance(item, Mapping):
        for key in sorted(item, key=str):
            state.update(_encoded(str(key)) + digest(item[key]))
    elif isinstance(item, torch.Tensor):
        state.update(f"{item.dtype}{tuple(item.shape)}".encode())
        state.update(tensor_bytes(item))
    elif isinstance(item, bytes):
        state.update(item)
    elif item is None or isinstance(item, str | numbers.Number):
        state.update(_encoded(repr(item)))
    elif isinstance(item, Image.Image):
        state.update(f"{item.mode}{item.size}{item.getpalette()}".encode() + item.tobytes())
    elif isinstance(item, pd.DataFrame):  # one row, whose columns are matched by name
        return digest(dict(zip(map(repr, item.columns), item.to_numpy(object)[0], strict=True)))
    elif isinstance(item, np.ndarray) and not item.dtype.hasobject:
        state.update(f"{item.dtype}{item.shape}".encode() + item.tobytes())
    elif isinstance(item, list | tuple):
        state.update(b"".join([type(item).__name__.encode(), *map(digest, item)]))
    else:
        state.update(cloudpickle.dumps(item))  # never its `repr`, which may be cut short or rounded
    return state.digest()


def sketch(sample: Mapping[str, torch.Tensor]) -> torch.Tensor | None:
    """Give a few numbers that are about as far apart for two samples as they are. Token ids have no such distance."""
    if "input_ids" in sample or not any(values.is_floating_point() for values in sample.values()):
        return None
    return torch.cat([_sketch(values) for values in sample.values()])


def is_raw_sketch(values: Any) -> bool:
    """Tell whether one of the sample's inputs was small enough to be kept as it is."""
    return len(values) % _SKETCH != 0


def _sketch(values: torch.Tensor) -> torch.Tensor:
    flat = values.detach().cpu().flatten().float()
    if len(flat) <= _SKETCH:
        return flat.clone()
    # In NumPy, which wakes no threads for so little work.
    signed = flat.numpy() * _signs(len(flat))
    whole = len(flat) // _SKETCH * _SKETCH
    sums = signed[:whole].reshape(-1, _SKETCH).sum(0)
    sums[: len(flat) - whole] += signed[whole:]
    return torch.from_numpy(sums)


@lru_cache(maxsize=2)
def _signs(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 2, count, dtype=np.int8) * 2 - 1


def tensor_bytes(tensor: torch.Tensor) -> Any:
    """Give a buffer with the values of any kind of tensor."""
    if tensor.dtype in _USUAL_TYPES and tensor.is_cpu and tensor.layout == torch.strided and tensor.is_contiguous():
        return tensor.numpy(force=True)  # at a fraction of the cost
    dense = tensor.detach().dequantize() if tensor.is_quantized else tensor.detach().to_dense()
    return dense.cpu().resolve_conj().contiguous().as_strided([dense.numel()], [1]).view(torch.uint8).numpy()


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
