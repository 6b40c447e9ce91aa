"""A result as a cell prints it."""

from collections.abc import Iterable, Sequence
from html import escape

import pandas as pd

_NUMBER = "{:.3f}".format


def as_text(title: str, table: pd.DataFrame, notes: Sequence[str], readings: Iterable[str] = ()) -> str:
    return "\n".join([title, table.to_string(float_format=_NUMBER), *readings, *(f"Note: {note}" for note in notes)])


def as_html(title: str, table: pd.DataFrame, notes: Sequence[str], readings: Iterable[str] = ()) -> str:
    remarks = "".join(f"<p>{escape(reading)}</p>" for reading in readings)
    remarks += "".join(f"<p><small>{escape(note)}</small></p>" for note in notes)
    body = f"<p>{escape(title)}</p>{table.to_html(float_format=_NUMBER, border=0)}{remarks}"
    # MathJax passes over these classes, and typesets no dollar sign that stands alone in an element.
    return f'<div class="tex2jax_ignore mathjax_ignore">{body.replace("$", "<span>$</span>")}</div>'
