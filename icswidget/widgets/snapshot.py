"""The one rule for state: what a widget shows is one snapshot, and a snapshot never changes.

It holds settings, concepts, a version of the model and results, which all belong together. Work builds a new one. That
is adopted whole if the work succeeds, and is simply dropped if it fails, is cancelled or is interrupted.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Self

import pandas as pd

from icswidget.data.dataset import Dataset
from icswidget.models.version import ModelVersion
from icswidget.widgets.protocol import Change, PageData, Request, State


class Snapshot(ABC):
    result: Any
    state: State

    @abstractmethod
    def traits(self, example: int | None) -> Mapping[str, Any]:
        """The values that the widget's traits take when this is adopted. `example` is the one selected."""

    @abstractmethod
    def answer(self, request: Request[Any]) -> Any:
        """The reply to a read or a question."""

    @abstractmethod
    def changed(
        self, request: Change, example: int | None, show: Callable[[State], None]
    ) -> AbstractContextManager[Self]:
        """Yields the next snapshot. Nothing else is touched unless the block that adopts it ends without an error.

        `show` takes a state to draw in the meantime.
        """

    @abstractmethod
    def outdated(self) -> str | None:
        """A sentence on what has changed underneath, if anything has."""

    @abstractmethod
    def page(self, example: int | None) -> PageData: ...

    @abstractmethod
    def table(self) -> pd.DataFrame: ...

    @abstractmethod
    def still(self, example: int | None) -> Any:
        """A figure, for hosts that show no widgets."""

    @abstractmethod
    def without_model(self) -> Self: ...


def what_changed(version: ModelVersion, data: Iterable[Dataset]) -> str | None:
    """Quick, and with no effect on anything of the user's, so that it can be asked after every cell."""
    if version.change(unasked=True):
        return "The model, or its preprocess, has changed since these results were computed."
    change = next(filter(None, (dataset.change(quickly=True) for dataset in data)), None)
    return change and f"The data has changed since these results were computed: {change}."


def require_unchanged(version: ModelVersion) -> None:
    if version.change():
        raise ValueError("The model has changed since these results were computed. Press Refresh first.")
