"""An audit's tables in words, for the report."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from icswidget.auditing.headlines import points
from icswidget.auditing.mistakes import foreign_name
from icswidget.auditing.records import Cell
from icswidget.auditing.result import AuditResult, audit_details
from icswidget.support.wording import class_words, fixed, p_value, signed

_ROWS = 10
_APART, _LEAST_GAP = 4, 0.2  # concepts that are named for a confusion; and the difference in shares that each needs
_CORRECTIONS = {"holm": "Holm's", "bonferroni": "Bonferroni's", "bh": "Benjamini and Hochberg's", "none": "no"}


class Table(NamedTuple):
    caption: str
    head: list[str]
    rows: list[list[str]]
    about: Sequence[Cell | None] = ()  # the concept of each row, if it is one that was found


def _found(result: AuditResult, model: str, target: int, name: str) -> Cell | None:
    details = audit_details(result)
    for audit in (audit for audit in details.audits if audit.model == model):
        for cell in (cell for cell in audit.cells if cell.finding):
            if name == (
                cell.name if audit.target == target else foreign_name(cell.name, details.class_names[audit.target])
            ):
                return cell
    return None


def _some(shown: int, count: int) -> str:
    return f" These are {shown} of {count:,}." * (shown < count)


def worst_groups(result: AuditResult) -> Table:
    """Only groups that do worse than the rest of their class."""
    names, compared = audit_details(result).class_names, len(result.settings["models"]) > 1
    worse = result.groups[result.groups["accuracy"] < result.groups["accuracy_rest"]]
    rows = [
        [
            *[row.model] * compared,
            f"{class_words(names[row.target])}, {'with' if row.present else 'without'} {row.concept}",
            f"{row.examples:,}",
            f"{row.accuracy:.0%} ({row.accuracy_low:.0%} to {row.accuracy_high:.0%})",
            f"{row.accuracy_rest:.0%}",
        ]
        for row in worse.head(_ROWS).itertuples()
    ]
    caption = (
        "The groups on which accuracy is worst. They were picked for that, so expect a little better on new examples."
        if rows
        else "No group of five or more examples, with a concept or without it, does worse than the rest of its class."
    )
    if result.groups.empty:
        caption = "There are no groups to compare: no concept is known to be in some examples and not in others."
    head = [*["Model"] * compared, "Group", "Examples", "Accuracy (95% interval)", "Rest of the class"]
    about = [_found(result, row.model, row.target, row.concept) for row in worse.head(_ROWS).itertuples()]
    return Table(caption + _some(len(rows), len(worse)), head, rows, about)


def changes(result: AuditResult) -> list[Table]:
    """From the first model to the second: the effects that matter in either, and the accuracy of each class."""
    details, models = audit_details(result), list(result.settings["models"])
    if len(models) < 2:
        return []
    names = [class_words(name) for name in details.class_names]
    keys = list(dict.fromkeys((lead.cell.audit.target, lead.cell.name) for lead in details.leads))
    keys.sort(key=lambda key: details.differences[key].change == "not clearly different")
    effects = [
        [
            f"{names[target]}, {concept}",
            fixed(one.first.effect.value),
            fixed(one.second.effect.value),
            f"{signed(one.value, 2)} ({signed(one.low, 2)} to {signed(one.high, 2)})",
            one.change,
        ]
        for target, concept in keys[:_ROWS]
        for one in [details.differences[target, concept]]
    ]
    by_class = result.accuracy_differences
    moved = by_class.loc[by_class["difference"].abs().nlargest(_ROWS).index].sort_values("difference", kind="stable")
    accuracies = [
        [
            names[row.Index],
            f"{row.first:.0%}",
            f"{row.second:.0%}",
            f"{points(row.difference)} ({points(row.difference_low)} to {points(row.difference_high)})",
            "not clearly different"
            if row.p_adjusted > result.settings["alpha"]
            else "better"
            if row.difference > 0
            else "worse",
        ]
        for row in moved.itertuples()
    ]
    return [
        Table(
            f"The effects that matter in either model.{_some(len(effects), len(keys))}"
            if effects
            else "No concept has a clear effect in either model.",
            ["Class and concept", *models, "Difference (95% interval)", "Change"],
            effects,
        ),
        Table(
            f"What that gained or cost in accuracy.{_some(len(moved), len(by_class))}",
            ["Class", *models, "Difference in points (95% interval)", "Change"],
            accuracies,
        ),
    ]


def set_apart(result: AuditResult, model: str, target: int, predicted: int) -> list[tuple[str, Cell | None]]:
    """Sentences on the concepts that are commoner, or rarer, in one confusion than among the class's right answers."""
    table, alpha = result.mistakes.reset_index(), result.settings["alpha"]
    rows: pd.DataFrame = table[
        (table["model"] == model) & (table["target"] == target) & (table["predicted"] == predicted)
    ]
    if not result.accuracy.at[(model, target), "right"]:
        return [("The model gets none of this class right, so there is nothing to compare these with.", None)]
    if rows.empty:
        return [("No concept is known to be in some of this class's examples and not in others.", None)]
    rows = rows.assign(gap=rows["mistaken_with"] / rows["mistaken"] - rows["right_with"] / rows["right"])
    clear = rows[rows["p_adjusted"] <= alpha]
    shown = clear.head(_APART) if len(clear) else rows[rows["gap"].abs() >= _LEAST_GAP].head(1)
    sentences = [
        f"{'More' if row.gap > 0 else 'Fewer'} of them have {row.concept}: {row.mistaken_with:,} of {row.mistaken:,}, "
        f"against {row.right_with:,} of the {row.right:,} that the model gets right "
        f"({p_value(row.p_adjusted)}{'' if len(clear) else ', which could be chance'})."
        for row in shown.itertuples()
    ]
    told = [
        (sentence, _found(result, model, target, name))
        for sentence, name in zip(sentences, shown["concept"], strict=True)
    ]
    if len(clear):
        return [*told, ("This shows what goes with the mistake, and not that it causes it.", None)]
    return [("No concept clearly sets these apart from the examples that the model gets right.", None), *told]


def method(result: AuditResult) -> str:
    settings = result.settings
    origin = f"Up to {settings['n']} concepts were found in each class" if settings["n"] else "The concepts were given"
    return (
        f"{origin}. An effect counts as clear at the level {settings['alpha']:g}, with "
        f"{_CORRECTIONS.get(settings['correction'], 'no')} correction over all {len(result.overview):,} cells. "
        f"Made by icswidget {settings['versions'].get('icswidget', '')} with the seed {settings['seed']}."
    )
