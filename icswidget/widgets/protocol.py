"""What all widgets and their views say to each other. `make bundle` writes the TypeScript types from this.

A view sends `{id, op, args, key}`. `op` is a request's name on the wire, and `key` is that of the state which the view
has on show. A float that is not finite arrives as null.
"""

from collections.abc import Iterable
from typing import Any, ClassVar, Generic, NotRequired, TypedDict, TypeVar

import msgspec

from icswidget.data.display import Preview

Reply = TypeVar("Reply")


class Item(TypedDict):
    index: int
    name: str
    preview: Preview


class Option(TypedDict):
    value: str
    label: str


class State(TypedDict):
    key: str  # new for each result
    live: bool  # whether there is a model to compute with
    count: int  # the examples' positions are below this
    classes: list[str]
    notes: list[str]


class Progress(TypedDict):
    label: str
    fraction: float | None
    left: str | None
    waiting: int  # jobs behind this one


class Status(TypedDict):
    job: Progress | None
    error: str | None
    notices: list[str]
    outdated: str | None  # why what is shown no longer holds


class PageData(TypedDict):
    """All that an exported page has in place of a kernel."""

    example: int | None
    outdated: str | None
    memory: NotRequired[dict[str, Any]]  # what was chosen in the view
    states: list[Any]  # the first is the one that was on show
    answers: dict[str, Any]  # by "state key/op/of"
    previews: list[Preview]


class Request(msgspec.Struct, Generic[Reply], frozen=True, forbid_unknown_fields=True):
    wire_name: ClassVar[str | None] = None  # if it is not the class's name in lower case
    quiet: ClassVar[bool] = False  # it shows no progress, and gives way to any job that does

    def replaces(self, older: "Request[Any]") -> bool:
        """Whether it makes an unfinished request pointless."""
        return False


class ReadRequest(Request[Reply], frozen=True):
    """Answered at once from the snapshot on show."""


class QueryRequest(Request[Reply], frozen=True):
    """Answered by the worker, with the model, about the snapshot on show."""

    quiet = True

    def replaces(self, older: Request[Any]) -> bool:
        return type(older) is type(self)


class ChangeRequest(Request[None], frozen=True):
    """Makes a new snapshot of the one that the changes before it leave."""


class ExportRequest(Request[str], frozen=True):
    """Waits for the changes before it, and outlasts their cancellation."""


class Poll(Request[None], frozen=True): ...


class Cancel(Request[None], frozen=True): ...


class Dismiss(Request[None], frozen=True): ...


class Check(Request[float], frozen=True):
    """Look whether the snapshot is out of date. The reply is the seconds that this took."""


class Refresh(ChangeRequest, frozen=True): ...


class Html(ExportRequest, frozen=True): ...


class Csv(ExportRequest, frozen=True): ...


REQUESTS: list[type[Request[Any]]] = [Poll, Cancel, Dismiss, Check, Refresh, Html, Csv]


def by_wire_name(kinds: Iterable[type[Request[Any]]]) -> dict[str, type[Request[Any]]]:
    return {kind.wire_name or kind.__name__.lower(): kind for kind in kinds}


def interim_key(shown: State, interim: State) -> str:
    """Give a key to a state that is drawn while work goes on. Requests are still answered from the `shown` one."""
    return f"{shown['key']}+{interim['key']}"


def snapshot_key(key: str) -> str:
    """Give the key of the snapshot that stands behind a state, which may be an interim one."""
    return key.partition("+")[0]
