"""An audit's tables in words, for the widget and its page."""

import pandas as pd

from icswidget.auditing.mistakes import foreign_name
from icswidget.auditing.records import AuditRecord, Cell, Change, ClassRecord
from icswidget.report.audit import differences_that_matter, points
from icswidget.report.cues import class_name, held_words
from icswidget.report.findings import cell_label, subject_of
from icswidget.report.word_table import WordTable
from icswidget.support.wording import fixed, p_value, signed

_ROWS = 10
_MOST_APART = 4  # concepts that are named for a confusion
_CORRECTIONS = {"holm": "Holm's", "bonferroni": "Bonferroni's", "bh": "Benjamini and Hochberg's", "none": "no"}


def _found(audit: AuditRecord, model: str, target: int, name: str) -> Cell | None:
    """Look up a found concept by the name that it has among the examples of `target`."""
    for cell in audit.cells:
        known_as = cell.name if cell.of_class.target == target else foreign_name(cell)
        if cell.regions and cell.of_class.model == model and known_as == name:
            return cell
    return None


def _cue(audit: AuditRecord, model: str, target: int, name: str) -> Cell | None:
    """Look up a cue, in `target` if that has it."""
    cues = [cell for cell in audit.cells if cell.test.swap and (cell.of_class.model, cell.name) == (model, name)]
    return min(cues, key=lambda cell: cell.of_class.target != target, default=None)


def _had(audit: AuditRecord, model: str, target: int, name: str) -> str:
    """Name a concept as something that an example has. For a column, that is some of its values."""
    if found := _found(audit, model, target, name):
        is_own = found.of_class.target == target
        return cell_label(found) if is_own else f"{subject_of(found.of_class)}'s {cell_label(found)}"
    cue = _cue(audit, model, target, name)
    return held_words(cue) if cue else name


def _how_many(shown: int, count: int) -> str:
    return f" These are {shown} of {count:,}." if shown < count else ""


def worst_groups(audit: AuditRecord, groups: pd.DataFrame) -> WordTable:
    """Only groups that do worse than the rest of their class are shown."""
    worse = groups[groups["accuracy"] < groups["accuracy_rest"]]
    head = ["Group", "Examples", "Accuracy (95% interval)", "Rest of the class"]
    compared = len(audit.models) > 1
    rows = []
    about = []
    for group in worse.head(_ROWS).itertuples():
        concept = _had(audit, group.model, group.target, group.concept)
        row = [
            f"{class_name(audit, group.target)}, {'with' if group.present else 'without'} {concept}",
            f"{group.examples:,}",
            f"{group.accuracy:.0%} ({group.accuracy_low:.0%} to {group.accuracy_high:.0%})",
            f"{group.accuracy_rest:.0%}",
        ]
        rows.append([group.model, *row] if compared else row)
        about.append(_found(audit, group.model, group.target, group.concept))
    if groups.empty:
        caption = "There are no groups to compare: no concept is known to be in some examples and not in others."
    elif not rows:
        caption = (
            "No group of five or more examples, with a concept or without it, does worse than the rest of its class."
        )
    else:
        caption = "The groups on which accuracy is worst. "
        caption += "They were picked for that, so expect a little better on new examples."
    return WordTable(caption + _how_many(len(rows), len(worse)), ["Model", *head] if compared else head, rows, about)


def effect_changes(audit: AuditRecord) -> WordTable:
    """From the first model to the second, show the effects that matter in either."""
    differences = sorted(differences_that_matter(audit), key=lambda difference: difference.change is Change.UNCLEAR)
    rows = []
    for difference in differences[:_ROWS]:
        first, second = audit.pair(difference)
        interval = f"{signed(difference.low, 2)} to {signed(difference.high, 2)}"
        rows.append(
            [
                f"{subject_of(first.of_class)}, {cell_label(first)}",
                fixed(first.effect.value),
                fixed(second.effect.value),
                f"{signed(difference.value, 2)} ({interval})",
                difference.change.value,
            ]
        )
    caption = "No concept has a clear effect in either model."
    if rows:
        caption = f"The effects that matter in either model.{_how_many(len(rows), len(differences))}"
    return WordTable(caption, ["Class and concept", *audit.models, "Difference (95% interval)", "Change"], rows)


def accuracy_changes(audit: AuditRecord, by_class: pd.DataFrame) -> WordTable:
    moved = by_class.loc[by_class["difference"].abs().nlargest(_ROWS).index].sort_values("difference", kind="stable")
    rows = []
    for row in moved.itertuples():
        change = "better" if row.difference > 0 else "worse"
        rows.append(
            [
                class_name(audit, row.Index),
                f"{row.first:.0%}",
                f"{row.second:.0%}",
                f"{points(row.difference)} ({points(row.difference_low)} to {points(row.difference_high)})",
                Change.UNCLEAR.value if row.p_adjusted > audit.settings["alpha"] else change,
            ]
        )
    caption = f"What that gained or cost in accuracy.{_how_many(len(moved), len(by_class))}"
    return WordTable(caption, ["Class", *audit.models, "Difference in points (95% interval)", "Change"], rows)


def set_apart(
    audit: AuditRecord, mistakes: pd.DataFrame, of_class: ClassRecord, predicted: int
) -> list[tuple[str, Cell | None]]:
    """Name the concepts that are commoner, or rarer, in one confusion than among the class's right answers."""
    if not of_class.right.any():
        return [("The model gets none of this class right, so there is nothing to compare these with.", None)]
    table = mistakes.reset_index()
    rows = table[
        (table["model"] == of_class.model) & (table["target"] == of_class.target) & (table["predicted"] == predicted)
    ]
    if rows.empty:
        return [("No concept is known to be in some of this class's examples and not in others.", None)]
    told: list[tuple[str, Cell | None]] = []
    for row in rows[rows["p_adjusted"] <= audit.settings["alpha"]].head(_MOST_APART).itertuples():
        is_commoner = row.mistaken_with / row.mistaken > row.right_with / row.right
        concept = _had(audit, of_class.model, of_class.target, row.concept)
        sentence = (
            f"{'More' if is_commoner else 'Fewer'} of them have {concept}: {row.mistaken_with:,} of "
            f"{row.mistaken:,}, against {row.right_with:,} of the {row.right:,} that the model gets right "
            f"({p_value(row.p_adjusted)})."
        )
        where = audit, of_class.model, of_class.target, row.concept
        told.append((sentence, _found(*where) or _cue(*where)))
    if not told:
        return [("No concept or cue clearly sets these apart from the examples that the model gets right.", None)]
    return [*told, ("This shows what goes with the mistake, and not that it causes it.", None)]


def method_sentences(audit: AuditRecord) -> str:
    settings = audit.settings
    origin = "" if settings["n"] else "The concepts were given. "
    if settings["n"] and any(cell.regions for cell in audit.cells):
        origin = f"Up to {settings['n']} concepts were found in each class. "
    return (
        f"{origin}An effect counts as clear at the level {settings['alpha']:g}, with "
        f"{_CORRECTIONS.get(settings['correction'], 'no')} correction over all {len(audit.cells):,} cells. "
        f"Made by icswidget {settings['versions'].get('icswidget', '')} with the seed {settings['seed']}."
    )
