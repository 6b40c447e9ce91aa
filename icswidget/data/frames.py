"""Tables of other libraries, as pandas tables."""

from typing import Any

import pandas as pd


def as_pandas(data: Any) -> Any:
    """A table or a column of polars or Arrow, converted. Anything else is returned as it is."""
    library, kind = type(data).__module__.partition(".")[0], type(data).__name__
    if library == "pyarrow" and hasattr(data, "to_pandas"):
        return data.to_pandas()
    if library != "polars":
        return data
    if kind == "Series":  # polars' own to_pandas needs Arrow, which its users need not have
        column = pd.Series(data.to_numpy(), name=data.name)
        declared = str(data.dtype).startswith(("Categorical", "Enum"))
        return column.astype("category") if declared else column
    if kind == "LazyFrame":
        raise TypeError("A polars LazyFrame has no rows yet. Pass frame.collect().")
    return pd.DataFrame({column.name: as_pandas(column) for column in data}) if kind == "DataFrame" else data
