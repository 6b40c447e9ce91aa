"""The table that a concept widget exports."""

import numpy as np
import pandas as pd

from icswidget.api.discover import Discovery
from icswidget.explaining.record import ConceptRecord
from icswidget.report.titles import title_of

_FIRST = ["example", "name", "concept", "title"]


def concept_table(record: ConceptRecord) -> pd.DataFrame:
    """It has the class's rows, then each example's."""
    local = record.local.reset_index().join(record.examples["name"], on="example").astype({"example": object})
    local["evidence"] = record.summary["evidence"].loc[local["concept"]].to_numpy()
    overall = record.summary.reset_index().assign(
        example="all",
        name="",
        effect_p_adjusted=[effect.p_adjusted for effect in record.effects],
        effect_verdict=[None if np.isnan(effect.value) else effect.verdict.value for effect in record.effects],
    )
    if any(record.regions):
        overall = overall.join(Discovery(record).summary.drop(columns=overall.columns, errors="ignore"), on="concept")
        missing = np.full(len(record.examples), np.nan)
        controls = [missing if effect.control is None else effect.control for effect in record.effects]
        local["control"] = np.column_stack(controls).ravel()
    rows = pd.concat([overall, local], ignore_index=True)
    settings = record.settings
    found = {name: regions for name, regions in zip(record.names, record.regions, strict=True) if regions}
    titles = {name: title_of(name, found.get(name)) for name in record.names}
    layers = dict.fromkeys(record.names, settings["layer"])
    layers |= {name: regions.concept.dictionary.layer for name, regions in found.items()}
    rows["title"] = rows["concept"].map(titles)
    rows["class"] = settings["target_name"]
    rows["layer"] = rows["concept"].map(layers)
    rows["baseline"] = settings["baseline"]
    rows["quantity"] = settings["quantity"]
    return rows[[*_FIRST, *rows.columns.drop(_FIRST)]]
