"""A table whose cells are words."""

from collections.abc import Sequence
from typing import NamedTuple

from icswidget.auditing.records import Cell


class WordTable(NamedTuple):
    caption: str
    head: list[str]
    rows: list[list[str]]
    about: Sequence[Cell | None] = ()  # the concept of each row, if it is one that was found
