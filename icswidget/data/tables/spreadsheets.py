"""Tables that are not pandas' own: CSV files as people save them, and the frames of polars and Arrow."""

import csv
import io
import math
import os
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from charset_normalizer import from_bytes

_DELIMITERS = ",;\t|"
_LOOKED_AT = 200  # lines, to find the delimiter and the columns' names
_MOST_NULLS = 0.01  # of the characters; a workbook has more, and so has UTF-16 that was read as UTF-8
_FEWEST_ROWS = 3  # with fewer, a word above a number says nothing of which line is the heading
# Among all the code pages, a few accented letters would as readily pass for Baltic or Turkish as for Western ones.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251", "cp932", "gb18030"]
_NUMBER_OR_ANSWER = re.compile(r"[-+\d.,]*|yes|no|true|false|n/?a|nan|null|[yn]", re.IGNORECASE)
_FILE_SUFFIX = re.compile(r"\.[A-Za-z]{3,4}$")
_SAVE_AGAIN = "Save it as CSV UTF-8, or read it with pandas and pass that."
Lines = dict[int, list[str]]  # each line's cells, by its number


def as_pandas(data: Any) -> Any:
    """Convert a table or a column of polars or Arrow. Anything else is returned as it is."""
    library = type(data).__module__.partition(".")[0]
    kind = type(data).__name__
    if library == "pyarrow" and hasattr(data, "to_pandas"):
        return data.to_pandas()
    if library != "polars":
        return data
    if kind == "Series":  # polars' own to_pandas needs Arrow, which its users need not have
        column = pd.Series(data.to_numpy(), name=data.name)
        is_categorical = str(data.dtype).startswith(("Categorical", "Enum"))
        return column.astype("category") if is_categorical else column
    if kind == "DataFrame":
        return pd.DataFrame({column.name: as_pandas(column) for column in data})
    if kind == "LazyFrame":
        raise TypeError("A polars LazyFrame has no rows yet. Pass frame.collect().")
    return data


def read_csv(name: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a CSV file as a table of text, whose index is each row's line in the file.

    Titles above the columns' names are passed over, as are empty lines and columns with no name and no value.
    """
    path = Path(name).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {str(name)!r} (looking from {Path.cwd()}). Check the path.")
    try:
        lines = _split(_read_text(path))
    except csv.Error as error:
        raise ValueError(f"{path} is not CSV text ({error}). {_SAVE_AGAIN}") from error
    heading = _heading(lines)
    rows = {line: cells for line, cells in lines.items() if heading and line > heading}
    if heading is None or not any(map(_filled, rows.values())):
        raise ValueError(f"{path} has no rows. It needs a line of column names, and then a line for each item.")
    names = _column_names(lines[heading], rows)
    _require_even_rows(rows, names, heading, path)
    padded = [(cells + [""] * len(names))[: len(names)] for cells in rows.values()]
    table = pd.DataFrame(padded, index=list(rows), columns=names, dtype=object)
    in_use = [bool(name) or any(cell.strip() for cell in column) for name, column in table.items()]
    return table.loc[:, in_use]


def _read_text(path: Path) -> str:
    # With no threshold, UTF-8 that holds symbols is among the readings too. No code page makes valid UTF-8 by chance.
    readings = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=math.inf)
    in_utf_8 = [reading for reading in readings if reading.encoding == "utf_8"]
    for reading in (*in_utf_8, readings.best()):
        text = str(reading)
        if reading is not None and text.count("\0") <= _MOST_NULLS * len(text):
            return text
    raise ValueError(f"{path} is not CSV text in a usual encoding. {_SAVE_AGAIN}")


def _filled(cells: list[str]) -> list[int]:
    return [position for position, cell in enumerate(cells) if cell.strip()]


def _require_even_rows(rows: Lines, names: list[str], heading: int, path: Path) -> None:
    named = max(_filled(names)) + 1
    for line, cells in rows.items():
        filled = _filled(cells)
        if filled and (len(cells) < named or max(filled) >= len(names)):
            raise ValueError(
                f"Line {line} of {path} has {len(cells)} cells, and line {heading} names {named} columns. Give each "
                "row a cell for each column, and remove any remarks between or below the rows."
            )


# The delimiter.


class _Evenness(NamedTuple):
    share: float  # of the lines that have the usual number of cells, if that is two or more
    width: int  # that number


def _split(text: str) -> Lines:
    """Split by the delimiter that Excel's first line states, or else by the one that splits most lines alike."""
    if stated := re.match(r'"?sep=(.)"?[,;\t]*(\r\n|\r|\n)', text, re.IGNORECASE):
        return _lines("\n" + text[stated.end() :], stated[1])
    evenness = {delimiter: _evenness(text, delimiter) for delimiter in _DELIMITERS}
    best = max(evenness, key=lambda delimiter: evenness[delimiter])
    if evenness[best].share > 0.5:
        return _lines(text, best)
    spaced = re.sub(r"(?m)[ \t]+(?=\r?$)", "", text).replace("\t", " ")
    by_spaces = _evenness(spaced, " ")
    # One column of names such as "Golden retriever" also splits evenly, so two cells are too few to go by.
    if by_spaces.share > 0.5 and (by_spaces.width > 2 or by_spaces.share == 1):
        return _lines(spaced, " ")
    return _lines(text, best)


def _lines(text: str, delimiter: str, most: int | None = None) -> Lines:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    lines = {}
    for cells in islice(reader, most):
        if len(cells) > 1 or _filled(cells):
            lines[reader.line_num] = cells
    return lines


def _evenness(text: str, delimiter: str) -> _Evenness:
    widths = [len(cells) for cells in _lines(text, delimiter, _LOOKED_AT).values()]
    counts = Counter(width for width in widths if width > 1)
    if not counts:
        return _Evenness(0, 1)
    usual = max(counts, key=lambda width: (counts[width], width))
    if counts[usual] == 1:
        return _Evenness(0, usual)
    titles = next(place for place, width in enumerate(widths) if width > 1)
    return _Evenness(counts[usual] / (len(widths) - titles), usual)


# The heading.


def _heading(lines: Lines) -> int | None:
    """Find the first line with a name over every column that most rows fill. Only the first column may lack one."""
    filled_in = {line: _filled(cells) for line, cells in islice(lines.items(), _LOOKED_AT) if _filled(cells)}
    if not filled_in:
        return None
    counts: Counter[int] = Counter()
    for filled in filled_in.values():
        counts.update(filled)
    usual = {position for position, count in counts.items() if 2 * count > len(filled_in)}
    first_column = min(counts)
    widest = max(map(len, filled_in.values()))
    for line, filled in filled_in.items():
        if filled == [first_column] and widest > 1:  # a title
            continue
        unnamed = usual - set(filled)
        is_short = len(lines[line]) == max(usual, default=0)  # R and CelebA name no column of row names
        if unnamed <= {first_column} or (is_short and len(unnamed) == 1):
            below = [lines[other] for other in filled_in if other > line]
            if not _starts_with_names(below, usual):
                return line
    return next(iter(filled_in))


def _starts_with_names(rows: list[list[str]], usual: set[int]) -> bool:
    """Tell whether the first row is the heading, so that a line above it was a title, or names for groups of columns.

    It then fills every column, and has a word over each that otherwise holds only numbers, or yes and no.
    """
    if len(rows) < _FEWEST_ROWS or not usual <= set(_filled(rows[0])):
        return False
    if any(_FILE_SUFFIX.search(cell.strip()) for cell in rows[0]):
        return False
    tops = []
    for position in usual:
        top, *cells = [row[position].strip() for row in rows if position < len(row)]
        if any(cells) and all(map(_NUMBER_OR_ANSWER.fullmatch, cells)):
            tops.append(top)
    return bool(tops) and all(top[0].isalpha() and not _NUMBER_OR_ANSWER.fullmatch(top) for top in tops)


def _column_names(heading: list[str], rows: Lines) -> list[str]:
    """Put an empty name first if every row has one cell more than the heading."""
    names = [cell.strip() for cell in heading]
    filled = [cells for cells in rows.values() if _filled(cells)]
    are_longer = all(len(cells) == len(names) + 1 for cells in filled) and any(cells[-1].strip() for cells in filled)
    return ["", *names] if are_longer else names
