"""A result as a cell prints it."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from html import escape

import pandas as pd

from icswidget.effects.effect import EffectRow

_NUMBER = "{:.3f}".format
_TO_ASCII = str.maketrans("\N{MINUS SIGN}\u201c\u201d", '-""')

# A title, a table, notes, and the table's rows in words.
Printout = tuple[str, pd.DataFrame, Sequence[str], Iterable[str]]


def flips_first(table: pd.DataFrame, rows: Sequence[EffectRow]) -> pd.DataFrame:
    """Lead a table by concept with the share of answers that change, if any of its means hides that."""
    if not any(row.effect.cancels for row in rows):
        return table
    changed = pd.Series({row.name: row.effect.flip_rate for row in rows})
    others = [column for column in table if column != "changed"]
    return table.assign(changed=changed)[["changed", *others]]


class Code(str):
    """A reading that is lines of Python."""


class Printed(ABC):
    @abstractmethod
    def _printed(self) -> Printout: ...

    def __repr__(self) -> str:
        title, table, notes, readings = self._printed()
        lines = [title, table.to_string(float_format=_NUMBER), *readings, *(f"Note: {note}" for note in notes)]
        return "\n".join(lines)

    def __str__(self) -> str:
        """Give the text in a form that `print` can write. A pipe or a console on Windows lacks most characters."""
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        text = repr(self)
        if "utf" not in encoding.lower():
            text = text.translate(_TO_ASCII)
        return text.encode(encoding, "replace").decode(encoding)

    def _repr_html_(self) -> str:
        title, table, notes, readings = self._printed()
        remarks = "".join(map(_as_html, readings))
        remarks += "".join(f"<p><small>{escape(note)}</small></p>" for note in notes)
        body = f"<p>{escape(title)}</p>{table.to_html(float_format=_NUMBER, border=0)}{remarks}"
        # MathJax passes over these classes, and typesets no dollar sign that stands alone in an element.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body.replace("$", "<span>$</span>")}</div>'


def _as_html(reading: str) -> str:
    tag = "pre" if isinstance(reading, Code) else "p"
    return f"<{tag}>{escape(reading)}</{tag}>"
