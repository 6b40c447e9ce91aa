"""The table that a comparison's widget exports."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from icswidget.comparing.maps import attributions_by_method
from icswidget.comparing.result import MethodComparison
from icswidget.report.comparison import attribution_units


def exported_table(comparison: MethodComparison) -> pd.DataFrame:
    """Make a row for each repeat's scores, and then one for each attribution. Every row names its settings."""
    parts = comparison.parts.values() if comparison.is_sweep else [comparison]
    attributions = [_with_setting(_attributions(part), part) for part in parts]
    rows = pd.concat([_scores(comparison), *attributions], ignore_index=True)
    settings: Mapping[str, Any] = comparison.settings
    rows = rows.assign(**{name: settings[name] for name in ("fill", "norm", "center", "seed")})
    rows["repeat"] = rows["repeat"].astype("Int64")
    rows["name"] = rows["example"].map(comparison.examples["name"])
    if comparison.has_versus:
        class_names = dict(enumerate(comparison.class_names))
        for column in ("target", "versus"):
            rows[column] = rows["example"].map(comparison.examples[column]).map(class_names)
    return rows


def _scores(comparison: MethodComparison) -> pd.DataFrame:
    scores = [comparison.scores.assign(shuffled=False), comparison.null_scores.assign(shuffled=True)]
    rows = pd.concat(scores, ignore_index=True).join(comparison.examples["name"], on="example")
    return rows if comparison.is_sweep else _with_setting(rows, comparison)


def _with_setting(rows: pd.DataFrame, comparison: MethodComparison) -> pd.DataFrame:
    used = comparison.cost.set_index(["example", "method"])[["features", "evaluations"]]
    return rows.join(used, on=["example", "method"])


def _attributions(comparison: MethodComparison) -> pd.DataFrame:
    """List what `RevelResult.attributions` gives by default."""
    target = comparison.default_target
    tables = []
    for method, attributions in attributions_by_method(comparison.details, target, aligned=False).items():
        cells = attributions.long[["example", "name", "text", "value"]]
        tables.append(cells.set_axis(["example", "feature", "value", "attribution"], axis=1).assign(method=method))
    return pd.concat(tables, ignore_index=True).assign(units=attribution_units(comparison, target), shuffled=False)
