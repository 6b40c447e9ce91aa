"""What a REVEL widget shows over all examples: importance by feature, and a sweep's curve."""

from collections.abc import Iterator

import numpy as np

from icswidget.comparing import readings
from icswidget.comparing.agreement import overall_in_words
from icswidget.comparing.attributions import NOT_ALIGNED, Attributions
from icswidget.comparing.overall import removal_effects_of
from icswidget.comparing.result import RevelResult, budgets_for, default_target, parts_of, revel_details_of
from icswidget.report.plots.swarm import offsets, shades
from icswidget.widgets.revel.protocol import FeatureRow, Overview, Sweep, SweepPoint

_ROWS, _DOTS, _LIKELY = 12, 300, 10


def likely_classes(result: RevelResult) -> list[int]:
    predicted = result.examples["predicted"].value_counts().index.tolist()
    return list(dict.fromkeys([default_target(result), *predicted]))[:_LIKELY]


def overview(result: RevelResult, target: int) -> Overview:
    methods = removal_effects_of(revel_details_of(result), target)
    first, agreement = methods[0], overall_in_words(result.agreement, result.settings["methods"])
    if not first.is_aligned:
        return {"rows": [], "captions": [NOT_ALIGNED], "agreement": agreement}
    dotted = first.examples[:: -(-len(first.examples) // _DOTS)]
    width = float(np.ptp(np.concatenate([one.long["value"] for one in methods])))
    rows = [list(_rows(one, dotted, width)) for one in methods]
    swarming = any(row["dots"] for own in rows for row in own)
    captions = readings.overview_captions(first, len(rows[0]), len(dotted) if swarming else 0)
    return {"rows": rows, "captions": captions, "agreement": agreement}


def _rows(attributions: Attributions, dotted: list[int], width: float) -> Iterator[FeatureRow]:
    columns = [attributions.long[key].to_numpy() for key in ("name", "example", "value", "number", "text")]
    for name, size in attributions.importance().iloc[:_ROWS].items():
        examples, values, numbers, texts = (column[columns[0] == name] for column in columns[1:])
        row: FeatureRow = {"name": name, "size": size, "mean": None, "dots": [], "ends": None}
        if not any(texts):
            row["mean"] = values.mean()
        if any(texts):
            drawn = np.isin(examples, dotted)
            looks = offsets(values[drawn], width).round(2), shades(numbers[drawn]).round(2)
            row["dots"] = list(zip(examples[drawn], values[drawn], *looks, texts[drawn], strict=True))
            categories, which = np.unique(texts, return_inverse=True)
            means = np.bincount(which, values) / np.bincount(which)
            if np.isnan(numbers).all() and np.ptp(means):
                row["ends"] = categories[means.argmin()], categories[means.argmax()]
        yield row


def sweep_of(result: RevelResult, shown: int) -> Sweep:
    """The curve runs over the budgets at the features on show, or if there is one budget, over the features."""
    parts, by_budget = list(parts_of(result).items()), len(result.settings["evaluations"]) > 1
    features = parts[shown][0].features
    points: list[SweepPoint] = []
    for place, (setting, part) in enumerate(parts):
        if setting.features == features or not by_budget:
            table = part.summary.loc[list(part.settings["methods"])]
            points.append(
                {
                    "name": str(place),
                    "label": readings.budget_of(part) if by_budget else readings.features_label(setting.features, part),
                    "evaluations": part.cost["evaluations"].mean(),
                    "robustness": table["robustness"].tolist(),
                    "low": table["robustness_low"].tolist(),
                    "high": table["robustness_high"].tolist(),
                    "seconds": part.cost.groupby("method")["seconds"].mean()[table.index].tolist(),
                }
            )
    return {
        "shown": str(shown),
        "settings": [{"value": str(i), "label": readings.setting_in_words(part)} for i, (_, part) in enumerate(parts)],
        "advice": budgets_for(result, features),
        "byBudget": by_budget,
        "points": sorted(points, key=lambda point: point["evaluations"] * by_budget),
    }
