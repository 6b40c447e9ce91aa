"""A sweep's curve of robustness, in the shapes that the front end draws."""

from icswidget.comparing.result import MethodComparison
from icswidget.report import comparison_captions as captions
from icswidget.report.comparison import budget_advice
from icswidget.widgets.revel.protocol import Sweep, SweepPoint


def sweep_curve(sweep: MethodComparison, shown: int) -> Sweep:
    """Describe the curve over the budgets at the features on show, or if there is one budget, over the features."""
    parts = list(sweep.parts.values())
    split = parts[shown].splits[0]
    by_budget = len(sweep.budgets) > 1
    points = []
    for place, part in enumerate(parts):
        if not by_budget:
            points.append(_sweep_point(place, part, captions.features_label(part.splits[0], part)))
        elif part.splits[0] == split:
            points.append(_sweep_point(place, part, captions.budget_label(part)))
    if by_budget:
        points.sort(key=lambda point: point["evaluations"])
    return {
        "shown": str(shown),
        "settings": [{"value": str(place), "label": captions.setting_label(part)} for place, part in enumerate(parts)],
        "advice": budget_advice(sweep, split),
        "byBudget": by_budget,
        "points": points,
    }


def _sweep_point(place: int, part: MethodComparison, label: str) -> SweepPoint:
    summary = part.summary.loc[part.methods]
    return {
        "name": str(place),
        "label": label,
        "evaluations": part.cost["evaluations"].mean(),
        "robustness": summary["robustness"].tolist(),
        "low": summary["robustness_low"].tolist(),
        "high": summary["robustness_high"].tolist(),
        "seconds": part.cost.groupby("method")["seconds"].mean()[part.methods].tolist(),
    }
