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
from icswidget.report import captions
from icswidget.widgets.protocol import ChangeRequest, PageData, Request, State


class Snapshot(ABC):
    result: Any
    state: State

    @abstractmethod
    def traits(self, example: int | None) -> Mapping[str, Any]:
        """Give the values that the widget's traits take when this is adopted. `example` is the one selected."""

    @abstractmethod
    def answer(self, request: Request[Any]) -> Any:
        """Reply to a read or a query."""

    @abstractmethod
    def changed(
        self, request: ChangeRequest, example: int | None, show: Callable[[State], None]
    ) -> AbstractContextManager[Self]:
        """Yield the next snapshot. Nothing else is touched unless the block that adopts it ends without an error.

        `show` takes a state to draw in the meantime.
        """

    @abstractmethod
    def outdated(self) -> str | None:
        """Say what has changed underneath, if anything has."""

    @abstractmethod
    def page(self, example: int | None) -> PageData: ...

    @abstractmethod
    def table(self) -> pd.DataFrame: ...

    @abstractmethod
    def still(self, example: int | None) -> Any:
        """Draw a figure, for hosts that show no widgets."""

    @abstractmethod
    def without_model(self) -> Self: ...


def what_changed(version: ModelVersion, data: Iterable[Dataset]) -> str | None:
    """Say what has changed, if anything. It is quick and touches nothing of the user's, so it can follow every cell."""
    if version.change(unasked=True):
        return captions.MODEL_CHANGED
    for dataset in data:
        if change := dataset.change(quickly=True):
            return captions.data_changed(change)
    return None


def require_unchanged(version: ModelVersion) -> None:
    if version.change():
        raise ValueError("The model has changed since these results were computed. Press Refresh first.")
