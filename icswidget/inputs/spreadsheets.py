"""A CSV file as a table of text, whose index is each row's line in the file."""

import csv
import io
import os
from pathlib import Path

import pandas as pd

_DELIMITERS = ",;\t|"


def read_csv(name: str | os.PathLike[str]) -> pd.DataFrame:
    """Empty lines are passed over, and so are columns with neither a name nor a value."""
    path = Path(name).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {str(name)!r} (looking from {Path.cwd()}). Check the path.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        heading = next((line for line in text.splitlines() if set(line) & set(_DELIMITERS)), "")
        reader = csv.reader(io.StringIO(text), delimiter=max(_DELIMITERS, key=heading.count), skipinitialspace=True)
        numbered = ((reader.line_num, cells) for cells in reader)
        lines = {line: cells for line, cells in numbered if len(cells) > 1 or "".join(cells).strip()}
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(
            f"{path} is not CSV text in UTF-8 ({error}). Save it as CSV UTF-8, or read it with pandas and pass that."
        ) from error
    first = next((line for line, cells in lines.items() if "".join(cells).strip()), None)
    rows = {line: cells for line, cells in lines.items() if first and line > first}
    if first is None or not rows:
        raise ValueError(f"{path} has no rows. It needs a line of column names, and then a line for each item.")
    names = [cell.strip() for cell in lines[first]]
    named = max(position for position, cell in enumerate(names) if cell) + 1
    for line, cells in rows.items():
        if "".join(cells[named:]).strip() or (len(cells) < named and "".join(cells).strip()):
            raise ValueError(
                f"Line {line} of {path} has {len(cells)} cells, and line {first} names {named} columns. Start the file "
                "with the columns' names, give each row a cell for each, and remove any titles and remarks."
            )
    values = [(cells + [""] * named)[:named] for cells in rows.values()]
    table = pd.DataFrame(values, index=list(rows), columns=names[:named], dtype=object)
    return table.loc[:, [bool(name) or any(cell.strip() for cell in column) for name, column in table.items()]]
