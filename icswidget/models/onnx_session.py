"""The user's own ONNX Runtime session, as a function of a batch.

- Inputs are matched to the session's by name or by position, and converted to the types that it declares. A DataFrame
  goes to a session with one input as a whole, and to one with several inputs column by column.
- If the session's batch size is fixed, it is run in batches of that size, and the last one is filled up with copies.
- Label outputs are passed over, and the class names come from a ZipMap output, as sklearn-onnx writes one. Of several
  outputs with scores, the one named `logits` or `probabilities` is used. It is an error if there is none.
"""

import inspect
import keyword
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from icswidget.data.cells import numeric_table
from icswidget.data.preprocessor import descends_from

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}  # the others have NumPy's names
_FLOATS = ("tensor(float)", "tensor(double)", "tensor(float16)")
_SCORES = ("logits", "probabilities", "output_probability")  # Hugging Face's and sklearn-onnx's names, best first


def as_function(model: Any) -> Any:
    """Wrap an `InferenceSession`. Any other model is returned as it is."""
    return _SessionFunction(model) if descends_from(model, "InferenceSession") else model


class _SessionFunction:
    def __init__(self, session: Any) -> None:
        self.wrapped = session
        self._inputs = {declared.name: declared for declared in session.get_inputs()}
        self._output = _scores_output(session.get_outputs())
        sizes = [declared.shape[0] for declared in self._inputs.values() if declared.shape]
        self._fixed_rows = next((size for size in sizes if isinstance(size, int) and size > 0), None)
        self.__signature__ = _signature(list(self._inputs))

    def __call__(self, *by_position: Any, **by_name: Any) -> Any:
        arrays = self._arrays(by_position, by_name)
        n = len(next(iter(arrays.values())))
        if self._fixed_rows is None:
            return self._run(arrays)
        rows: list[Any] = []
        for start in range(0, n, self._fixed_rows):
            chosen = np.arange(start, start + self._fixed_rows).clip(max=n - 1)  # the last row fills a short batch
            scores = self._run({name: array[chosen] for name, array in arrays.items()})
            rows.extend(scores if len(scores) == self._fixed_rows else [scores])  # a batch of one may be squeezed
        return rows[:n]

    def _run(self, arrays: dict[str, NDArray[Any]]) -> Any:
        (scores,) = self.wrapped.run([self._output], arrays)
        return np.atleast_1d(scores) if isinstance(scores, np.ndarray) else scores

    def _arrays(self, by_position: tuple[Any, ...], by_name: dict[str, Any]) -> dict[str, NDArray[Any]]:
        values = dict(zip(self._inputs, by_position, strict=False)) | by_name
        if len(by_position) == 1 and isinstance(table := by_position[0], pd.DataFrame):
            values = self._from_table(table)
        if missing := [name for name in self._inputs if name not in values]:
            raise ValueError(f"The session also takes {', '.join(missing)}. Give an input or a column of each name")
        return {name: _typed(values[name], declared) for name, declared in self._inputs.items()}

    def _from_table(self, table: pd.DataFrame) -> dict[str, Any]:
        """sklearn-onnx makes one input of the whole table, or one of each column."""
        columns = {str(name): column.to_numpy() for name, column in table.items()}
        if len(self._inputs) > 1 or self._inputs.keys() <= columns.keys():
            return {_as_onnx_name(name): column for name, column in columns.items()} | columns
        ((name, declared),) = self._inputs.items()
        return {name: table.to_numpy() if declared.type == "tensor(string)" else numeric_table(table, "a row")}


def _as_onnx_name(column: str) -> str:
    return "".join(letter if letter.isalnum() else "_" for letter in column)


def _typed(value: Any, declared: Any) -> NDArray[Any]:
    """Give a value the type that the session takes, and a second axis if it takes a column."""
    array = value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)
    element = declared.type.removeprefix("tensor(").removesuffix(")")
    typed = np.ascontiguousarray(array, dtype=_DTYPES.get(element, element))
    if typed.dtype.kind in "iub" and not np.array_equal(typed, array):
        raise ValueError(f"The session takes {element} for {declared.name!r}, which cannot hold the values given")
    return typed[:, None] if typed.ndim == 1 and len(declared.shape) == 2 else typed


def _signature(names: list[str]) -> inspect.Signature:
    """An input whose name Python does not allow, such as "input.1", goes by position or under that name."""
    parameter = inspect.Parameter
    if all(name.isidentifier() and not keyword.iskeyword(name) for name in names):
        return inspect.Signature([parameter(name, parameter.POSITIONAL_OR_KEYWORD) for name in names])
    by_position = [parameter(f"input_{place}", parameter.POSITIONAL_ONLY) for place in range(len(names))]
    return inspect.Signature([*by_position, parameter("by_name", parameter.VAR_KEYWORD)])


def _scores_output(outputs: list[Any]) -> str:
    """The name of the output that holds the class scores. Labels and feature maps are passed over."""
    names = [
        output.name
        for output in outputs
        if output.type.startswith("seq(map(") or (output.type in _FLOATS and _may_be_rows(output.shape))
    ]
    if len(names) == 1:
        return names[0]
    if named := [name for name in _SCORES if name in names]:
        return named[0]
    raise ValueError(
        f"The session's outputs are {', '.join(output.name for output in outputs)}, and which holds a score for each "
        "class cannot be told. Pass a function that runs the session and returns (batch, classes)."
    )


def _may_be_rows(shape: list[Any]) -> bool:
    return sum(isinstance(size, int) and size > 1 for size in shape[1:]) <= 1
