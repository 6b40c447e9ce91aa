"""A CSV file as a table of text, whose index is each row's line in the file."""

import csv
import io
import math
import os
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import pandas as pd
from charset_normalizer import from_bytes

_DELIMITERS = ",;\t|"
_LOOKED_AT = 200  # lines, to find the delimiter and the columns' names
# Among all the code pages, a few accented letters would as readily pass for Baltic or Turkish as for Western ones.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251", "cp932", "gb18030"]
_PLAIN = re.compile(r"[-+\d.,]*|yes|no|true|false|n/?a|nan|null|[yn]", re.IGNORECASE)
_FILE = re.compile(r"\.[A-Za-z]{3,4}$")
Lines = dict[int, list[str]]  # each line's cells, by its number


def read_csv(name: str | os.PathLike[str]) -> pd.DataFrame:
    """Titles above the columns' names are passed over, as are empty lines and columns with no name and no value."""
    path = Path(name).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {str(name)!r} (looking from {Path.cwd()}). Check the path.")
    # With no threshold, UTF-8 that holds symbols is among the readings too. No code page makes valid UTF-8 by chance.
    readings = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=math.inf)
    decoded = next((text for text in readings if text.encoding == "utf_8" and _is_text(str(text))), readings.best())
    remedy = "Save it as CSV UTF-8, or read it with pandas and pass that."
    if decoded is None or not _is_text(str(decoded)):
        raise ValueError(f"{path} is not CSV text in a usual encoding. {remedy}")
    try:
        lines = _split(str(decoded))
    except csv.Error as error:
        raise ValueError(f"{path} is not CSV text ({error}). {remedy}") from error
    heading = _heading(lines)
    rows = {line: cells for line, cells in lines.items() if heading and line > heading}
    if heading is None or not any(map(_filled, rows.values())):
        raise ValueError(f"{path} has no rows. It needs a line of column names, and then a line for each item.")
    names = _names(lines[heading], rows)
    named = max(_filled(names)) + 1
    for line, cells in list(rows.items()):
        filled = _filled(cells)
        if filled and not (len(cells) >= named and max(filled) < len(names)):
            raise ValueError(
                f"Line {line} of {path} has {len(cells)} cells, and line {heading} names {named} columns. Give each "
                "row a cell for each column, and remove any remarks between or below the rows."
            )
    values = [(cells + [""] * len(names))[: len(names)] for cells in rows.values()]
    table = pd.DataFrame(values, index=list(rows), columns=names, dtype=object)
    return table.loc[:, [bool(name) or any(cell.strip() for cell in column) for name, column in table.items()]]


def _is_text(content: str) -> bool:
    """A workbook is not, nor is UTF-16 that was read as UTF-8."""
    return content.count("\0") <= len(content) / 100


def _filled(cells: list[str]) -> list[int]:
    return [position for position, cell in enumerate(cells) if cell.strip()]


def _split(text: str) -> Lines:
    """By the delimiter that Excel's first line states, or else by the one that gives most lines the same cells."""
    if stated := re.match(r'"?sep=(.)"?[,;\t]*(\r\n|\r|\n)', text, re.IGNORECASE):
        return _lines("\n" + text[stated.end() :], stated[1])
    agreement = {delimiter: _agreement(_lines(text, delimiter, _LOOKED_AT)) for delimiter in _DELIMITERS}
    best = max(agreement, key=lambda delimiter: agreement[delimiter])
    if agreement[best][0] > 0.5:
        return _lines(text, best)
    spaced = re.sub(r"(?m)[ \t]+(?=\r?$)", "", text).replace("\t", " ")
    by_spaces = _agreement(_lines(spaced, " ", _LOOKED_AT))
    # One column of names such as "Golden retriever" also splits evenly, so two cells are too few to go by.
    is_spaced = by_spaces[0] > 0.5 and (by_spaces[1] > 2 or by_spaces[0] == 1)
    return _lines(spaced, " ") if is_spaced else _lines(text, best)


def _lines(text: str, delimiter: str, most: int | None = None) -> Lines:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    numbered = ((reader.line_num, cells) for cells in islice(reader, most))
    return {line: cells for line, cells in numbered if len(cells) > 1 or _filled(cells)}


def _agreement(lines: Lines) -> tuple[float, int]:
    """The share of the lines that have the usual number of cells, if that is two or more, and that number."""
    widths = Counter(len(cells) for cells in lines.values() if len(cells) > 1)
    if not widths:
        return 0, 1
    width, count = max(widths.items(), key=lambda pair: pair[::-1])
    first = next(place for place, cells in enumerate(lines.values()) if len(cells) > 1)
    return (count / (len(lines) - first) if count > 1 else 0), width


def _heading(lines: Lines) -> int | None:
    """The first line with a name over every column that most rows fill. Only the first column may lack one."""
    start = {line: filled for line, cells in islice(lines.items(), _LOOKED_AT) if (filled := _filled(cells))}
    counts = Counter(position for filled in start.values() for position in filled)
    usual = {position for position, count in counts.items() if 2 * count > len(start)}
    widest = max(map(len, start.values()), default=0)
    for line, filled in start.items():
        is_title = len(filled) == 1 and widest > 1 and filled[0] == min(counts)
        lacking = usual - set(filled)
        is_short = len(lines[line]) == max(usual, default=0)  # R and CelebA name no column of row names
        if not is_title and (lacking <= {min(counts)} or (is_short and len(lacking) == 1)):
            below = [lines[other] for other in start if other > line]
            if not _starts_with_names(below, usual):
                return line
    return next(iter(start), None)


def _starts_with_names(rows: list[list[str]], usual: set[int]) -> bool:
    """Whether the first row is the heading, so that a line above it was a title, or names for groups of columns.

    It then fills every column, and has a word over each that otherwise holds only numbers, or yes and no.
    """
    if len(rows) < 3 or not usual <= set(_filled(rows[0])) or any(_FILE.search(cell.strip()) for cell in rows[0]):
        return False
    columns = [[row[place].strip() for row in rows if place < len(row)] for place in sorted(usual)]
    plain = [cells for cells in columns if all(_PLAIN.fullmatch(cell) for cell in cells[1:]) and any(cells[1:])]
    return bool(plain) and all(cells[0][0].isalpha() and not _PLAIN.fullmatch(cells[0]) for cells in plain)


def _names(heading: list[str], rows: Lines) -> list[str]:
    names = [cell.strip() for cell in heading]
    filled = [cells for cells in rows.values() if _filled(cells)]
    longer = all(len(cells) == len(names) + 1 for cells in filled) and any(cells[-1].strip() for cells in filled)
    return ["", *names] if longer else names
