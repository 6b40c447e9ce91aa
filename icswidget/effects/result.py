"""What every kind of result holds beside its own records."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

from icswidget.support.records import Record


class Caveat(Record, frozen=True):
    """Something that a reader should know of a result. `report` puts it into words."""

    kind: str
    facts: dict[str, Any]  # the numbers and names that the sentence needs


class CaveatKind(StrEnum):
    """Each part of the package lists its own caveats in a subclass."""

    def of(self, **facts: Any) -> Caveat:
        return Caveat(self.value, facts)


Note = str | Caveat  # text is a warning that the user was given during the work, or a note from an older file


class Result(Record, frozen=True):
    """A subclass adds the records of one kind of work. The public results are views of these, and files hold them."""

    settings: Mapping[str, Any]  # a subclass narrows this to a TypedDict
    notes: Sequence[Note]
