"""The `fill` and `background` arguments of LIME and SHAP: what takes the place of a removed feature."""

import copy
import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from icswidget.data.dataset import Dataset
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.samples import Sample, as_tensors, main_input
from icswidget.interventions.imputers import IMPUTERS, imputer_named
from icswidget.interventions.imputers.base import Imputer
from icswidget.support import limits
from icswidget.support.checks import nearest

_LONGEST_NAME = 200  # characters that a file or a page spends on naming a fill


def own_copy(value: Any) -> Any:
    """The `fill` argument, safe from what the user does to it later."""
    if isinstance(value, Mapping):
        return {key: own_copy(part) for key, part in value.items()}
    return value.detach().to("cpu", copy=True) if isinstance(value, torch.Tensor) else copy.deepcopy(value)


class Level(float):
    """A number for the model-ready input, even of a raw picture, for which a plain number is a grey level."""


class ByInput(dict[str, Any]):
    """A fill for each of several inputs. A plain dict may also be a table's row, or one whole input."""


def name_of(value: Any) -> str | float:
    """What files and pages may say of a fill. A path or an input is the user's own, and is left unnamed."""
    if isinstance(value, ByInput):
        return ", ".join(f"{key}: {name_of(part)}" for key, part in value.items())[:_LONGEST_NAME]
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, str) and not _may_be_path(value):
        return value
    return "an input"


def _may_be_path(value: str) -> bool:
    return "." in value and bool(value.strip("."))


@dataclass(eq=False)
class Fill:
    """The `fill` and `background` arguments, with what is needed to turn them into inputs of one model.

    A `value` of None asks for the default, which `splitting.settled_fill` chooses before anything is masked.
    """

    value: Any
    background: Dataset | None
    preprocessor: Preprocessor
    device: torch.device  # where masked batches are made
    coded: Collection[Any]  # the columns that are known to hold categories: by name, or as numbers by position
    read: Callable[[Any, str], Dataset]  # makes a dataset of a value
    key: str | None = None  # the input that it is for, if there are several
    sample: Sequence[int] | None = None  # the items of the background to average over, if not all
    # These are kept, as each costs a pass over the background or the reading of a file.
    typical_row: dict[Any, Any] | None = field(default=None, init=False)
    table: pd.DataFrame | None = field(default=None, init=False)  # the background's rows
    _typical: torch.Tensor | None = field(default=None, init=False)
    _stacked: torch.Tensor | None = field(default=None, init=False)
    _input: Dataset | None = field(default=None, init=False)
    _parts: dict[str, "Fill"] = field(default_factory=dict, init=False)

    @property
    def default_for_columns(self) -> str:
        """Without a background, "mean" is refused with a message that asks for one."""
        return "mean" if self.background is None else "background"

    def is_named(self, name: str) -> bool:
        return isinstance(self.value, str) and self.value == name

    def imputer_for(self, part: Any) -> Imputer | None:
        """The imputer that the fill names, if it suits this input. With a background, "mean" is the background's."""
        if self.is_named("mean") and self.background is not None:
            return None
        imputer = imputer_named(self.value)
        return imputer if imputer and imputer.suits(part) else None

    @property
    def averages(self) -> bool:
        """Whether each item of the background is a fill in turn, and the logits are averaged."""
        return self.is_named("background")

    @property
    def averages_any(self) -> bool:
        """Whether it averages for this input, or for one of several."""
        parts = self.value.values() if isinstance(self.value, ByInput) else [self.value]
        return any(isinstance(part, str) and part == "background" for part in parts)

    def items_to_average(self) -> Dataset:
        if self.background is None:
            raise ValueError(
                'fill="background" needs background=: the rows to average over, such as 100 of the training data.'
            )
        if self.sample is not None:
            return self.background.part(self.sample)
        if len(self.background) > limits.BACKGROUND_ITEMS:
            raise ValueError(
                f'fill="background" runs the model once for each item of background, and {len(self.background):,} '
                f"is over the limit of {limits.BACKGROUND_ITEMS:,}. Pass a sample, such as table.sample(100)."
            )
        return self.background

    def require_one_for_words(self) -> None:
        """With no `background`, "background" is a word like any other."""
        if self.averages and self.background is not None:
            raise ValueError(
                'fill="background" cannot replace words, as texts do not line up word by word. Leave it out, or with '
                'several inputs give it to the others alone, as in fill={"row": "background"}.'
            )

    def stacked(self, x: torch.Tensor) -> torch.Tensor:
        """Every item of the background, as a fill for the model-ready `x`."""
        dataset = self.items_to_average()
        if self._stacked is None or self._stacked.shape[1:] != x.shape:
            limits.require_memory(2 * len(dataset) * x.nbytes, "Averaging over the background", "Use fewer items.")
            items = [self.own_part(self.preprocessor.sample(dataset, index)) for index in range(len(dataset))]
            for index, item in enumerate(items):
                if item.shape != x.shape:
                    raise ValueError(
                        f"The {dataset.describe(index)} has shape {tuple(item.shape)} and the example "
                        f"{tuple(x.shape)}. Make them equal."
                    )
            self._stacked = torch.stack(items)
        return _fitted(self._stacked, x.expand_as(self._stacked))

    @property
    def is_numbers(self) -> bool:
        listed = isinstance(self.value, list | tuple | pd.Series)
        return listed and all(isinstance(number, numbers.Real) for number in self.value)

    def of_input(self, name: str, names: Collection[str], changes: Callable[[], Mapping[str, Any]]) -> "Fill":
        """The fill of one of several inputs. A dict holds one for each, and those it leaves out get the default."""
        if name not in self._parts:
            value = self.value
            if isinstance(value, Mapping):
                if unknown := [key for key in value if key not in names]:
                    raise ValueError(f"fill names {unknown[0]!r}, which is no input. {nearest(str(unknown[0]), names)}")
                value = value.get(name)
            self._parts[name] = replace(self, value=value, **changes())
        return self._parts[name]

    def own_part(self, sample: Sample) -> torch.Tensor:
        """The input that this fill is for."""
        if self.key is not None and self.key not in sample:
            raise ValueError(f"The fill or the background lacks the input {self.key!r}. Give it all of the inputs.")
        return main_input(sample) if self.key is None else sample[self.key]

    def typical(self, codes: bool = False) -> torch.Tensor:
        """Each value's mean in the background, or where it is a code, its commonest value."""
        if self.background is None:
            which = f" for the input {self.key!r}" if self.key else ""
            message = (
                f"Removing a column needs background={which}: rows whose values take its place, such as the training "
                "data. Or pass a number or a row as fill=."
            )
            if codes:
                message += " For token ids, pass their tokenizer as preprocess=, or the id of the mask token as fill=."
            raise ValueError(message)
        if self._typical is None:
            self._typical = self._typical_of(self.background, codes)
        return self._typical

    def _typical_of(self, background: Dataset, codes: bool) -> torch.Tensor:
        first = self.own_part(self.preprocessor.sample(background, 0))
        coded = list(range(first.numel())) if codes else self._coded_positions(first.numel())
        total = torch.zeros(first.shape, dtype=torch.float64, device="cpu")
        coded_values = []
        for index in range(len(background)):
            row = self.own_part(self.preprocessor.sample(background, index)).double()
            if row.shape != first.shape:
                raise ValueError(
                    f"The background has no mean, as {background.describe(index)} has shape {tuple(row.shape)} and "
                    f"the first has {tuple(first.shape)}. Make them equal, or pass a number as fill=."
                )
            total += row
            if coded:
                coded_values.append(row.flatten()[coded])
        typical = total / len(background)
        if coded:
            typical.view(-1)[coded] = torch.stack(coded_values).mode(0).values
        return typical

    def _coded_positions(self, count: int) -> list[int]:
        """Where a row holds categories. After `preprocess`, its positions are no longer those of the columns."""
        if not self.coded or self.preprocessor.preprocess is not None:
            return []
        names = self.preprocessor.columns
        return [place for place in range(count) if place in self.coded or (names and names[place] in self.coded)]

    def as_input(self, ndim: int) -> Dataset:
        """The fill as a dataset of one item. An array with at most `ndim` axes has no batch axis."""
        if self._input is None:
            value = self.value
            if isinstance(value, str) and "." not in value:
                others = " or ".join(f'"{name}"' for name in IMPUTERS if name != "mean")
                raise ValueError(
                    f'fill={value!r} is not known here. Use "mean", "background", a number, an input, or for '
                    f"pictures, signals and volumes, {others}."
                )
            lone = isinstance(value, torch.Tensor | np.ndarray) and value.ndim <= ndim
            dataset = self.read(value[None] if lone else value, "fill")
            if len(dataset) > 1:
                raise ValueError(
                    f"fill holds {len(dataset)} items. Give one, or pass them as background= to use their mean."
                )
            self._input = dataset.portable()
        return self._input

    def as_values(self, x: torch.Tensor, codes: bool = False) -> torch.Tensor:
        """The fill for the model-ready `x`: a number, a list of numbers, an input, or what is typical."""
        value = self.value
        preprocessor = self.preprocessor
        if isinstance(value, numbers.Real):
            return _fitted(torch.full(x.shape, float(value), dtype=torch.float64, device="cpu"), x)
        if self.key is not None and (self.is_numbers or isinstance(value, torch.Tensor | np.ndarray)):
            values = as_tensors(value)
            return _fitted(values[0] if values.shape == (1, *x.shape) else values, x)
        if self.is_numbers:
            if isinstance(value, pd.Series) and preprocessor.columns and not isinstance(value.index, pd.RangeIndex):
                value = preprocessor.align(value.to_frame().T, "the fill").iloc[0]
            row = self.read(np.array(value, dtype=float)[None], "fill")
            return _fitted(main_input(preprocessor.sample(row, 0)), x)
        if self.is_named("mean"):
            return _fitted(self.typical(codes), x)
        if self.averages:  # the mean is what is drawn
            return _fitted(self.stacked(x).double().mean(0), x)
        return _fitted(self.own_part(preprocessor.sample(self.as_input(x.ndim), 0)), x)


def _fitted(fill: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """The fill in the example's type, unless that would round the mean of whole numbers."""
    if fill.shape != x.shape:
        raise ValueError(f"The fill has shape {tuple(fill.shape)} and the example {tuple(x.shape)}. Make them equal.")
    exact = x.is_floating_point() or bool((fill.double() % 1 == 0).all())
    return fill.to(x) if exact else fill.double()
