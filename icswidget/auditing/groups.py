"""Accuracy by class in each of the user's groups, and the gaps between them that are clear."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from icswidget.auditing.grouping import Grouping
from icswidget.auditing.records import AuditRecord, GroupCount
from icswidget.support.statistics import adjust, fisher_p, share_interval


def count_groups(groupings: Sequence[Grouping], examples: pd.DataFrame) -> list[GroupCount]:
    """Only the counts are kept, so that no file or page says which group a person is in."""
    counts = []
    for model, table in examples.groupby("model", sort=False):
        is_right = (table["label"] == table["predicted"]).to_numpy()
        for column, values, codes in groupings:
            keys = [codes[table.index.get_level_values("example")], table["label"].to_numpy()]
            totals = pd.Series(is_right).groupby(keys).agg(["size", "sum"])
            for (code, target), size, right in totals.itertuples():
                counts.append(GroupCount(model, column, values[code], int(target), int(size), int(right)))
    return counts


def with_gaps(audit: AuditRecord) -> list[GroupCount]:
    """Test each group against the rest of its class. Two groups are one comparison, which the worse one stands for."""
    if not audit.group_counts:
        return []
    table = pd.DataFrame(audit.group_counts)
    of_class = table.groupby(["model", "column", "target"])
    rest = of_class["examples"].transform("sum") - table["examples"]
    rest_right = of_class["right"].transform("sum") - table["right"]
    gap = (rest_right / rest - table["right"] / table["examples"]).to_numpy()
    p = fisher_p(*(column.to_numpy() for column in (table["examples"], table["right"], rest, rest_right)))
    is_mirror = (of_class["examples"].transform("size") == 2).to_numpy() & (gap < 0)
    adjusted = adjust(np.where(np.isnan(gap) | is_mirror, np.nan, p), audit.settings["correction"])
    is_clear = (adjusted <= audit.settings["alpha"]) & (gap >= audit.rules.least_gap)
    rows = zip(audit.group_counts, rest.tolist(), rest_right.tolist(), is_clear.tolist(), strict=True)
    return [count._replace(rest=size, rest_right=right, is_worse=clear) for count, size, right, clear in rows]


def by_group_table(counts: Sequence[GroupCount]) -> pd.DataFrame:
    index = ["model", "column", "value", "target"]
    table = pd.DataFrame(counts, columns=GroupCount._fields, dtype=object)[[*index, "examples", "right"]]
    table = table.astype({"model": str, "column": str, "target": int, "examples": int, "right": int})
    low, high = share_interval(table["right"].to_numpy(), table["examples"].to_numpy())
    table = table.assign(accuracy=table["right"] / table["examples"], accuracy_low=low, accuracy_high=high)
    # The levels keep the order of the rows, so that pandas takes the index for a sorted one.
    levels = [pd.factorize(table[name]) for name in index]
    keys = pd.MultiIndex([values for _, values in levels], [codes for codes, _ in levels], names=index)
    return table.drop(columns=index).set_axis(keys).iloc[np.lexsort(keys.codes[::-1])]
