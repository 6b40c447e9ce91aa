"""An audit in a few sentences, for a reader who stops after the first paragraph."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from icswidget.auditing.differences import accuracy_difference
from icswidget.support.statistics import share_interval
from icswidget.support.wording import class_words, first_few, listed, model_words, signed

if TYPE_CHECKING:
    from icswidget.auditing.result import AuditDetails


# By the unit that found concepts are made of.
_SOUGHT = {"cell": "a small part of the input", "word": "a word or a group of words", "column": "a few columns' values"}
_MISSED = {
    "cell": "backgrounds, or cues that are spread over the whole input, such as a tint or noise",
    "word": "phrases, punctuation or formatting",
    "column": "a column that leaks the label, missing values or gaps between groups",
}


def points(difference: float) -> str:
    return signed(100 * difference, 1)


def headlines(details: "AuditDetails", settings: Mapping[str, Any]) -> Iterator[str]:
    tables = {str(model): table.droplevel("model") for model, table in details.examples.groupby("model", sort=False)}
    if not settings["complete"]:
        audited = list(dict.fromkeys(audit.telling.subject for audit in details.audits))
        yield f"This audit is not complete. What follows holds only for {first_few(audited)}."
    for model, table in tables.items():
        subject = f"The model \u201c{model}\u201d" if len(tables) > 1 else "The model"
        yield _accuracy(subject, table, details)
        flagged = [lead.cell for lead in details.leads if lead.shortcut and lead.cell.audit.model == model]
        if classes := list(dict.fromkeys(cell.audit.telling.subject for cell in flagged)):
            yield f"It may use a shortcut for {first_few(classes)}."
    if len(tables) > 1:
        yield from _comparison(tables, details, settings["alpha"])
    yield _reach(details)


def _reach(details: "AuditDetails") -> str:
    """Which shortcuts could have been flagged, and which could not. No flag is no sign of a sound model."""
    cells = [cell for audit in details.audits for cell in audit.cells]
    units = dict.fromkeys(cell.finding.unit for cell in cells if cell.finding)
    sought = [_SOUGHT[unit] for unit in units]
    if any(cell.effect.evidence == "adjusted" for cell in cells):
        sought.append("an annotated attribute")
    if not sought or len({audit.target for audit in details.audits}) == len(set(details.examples["label"])) == 1:
        return "The audit did not look for shortcuts, and says only how much each concept matters."
    missed = next((_MISSED[unit] for unit in units), "anything that is not annotated")
    return (
        f"The audit looked for one kind of shortcut: {listed(sought, 'or')} that is enough to turn other classes into "
        f"one class. It did not look for {missed}, so a model with no flag can still have a shortcut."
    )


def _accuracy(subject: str, table: pd.DataFrame, details: "AuditDetails") -> str:
    right = table["label"] == table["predicted"]
    low, high = share_interval(right.sum(), len(right))
    by_class = right.groupby(table["label"]).mean()
    worst = f", and least often on {class_words(details.class_names[by_class.idxmin()])} ({by_class.min():.0%})"
    worst *= by_class.nunique() > 1
    return f"{subject} is right on {right.mean():.1%} of the examples ({low:.1%} to {high:.1%}){worst}."


def _comparison(tables: dict[str, pd.DataFrame], details: "AuditDetails", alpha: float) -> Iterator[str]:
    first, second = map(model_words, tables)
    changes = [details.differences[lead.cell.audit.target, lead.cell.name] for lead in details.leads]
    gone = list(dict.fromkeys(one for one in changes if one.change.endswith("gone")))
    # An edit that was run unasked mostly shows what a model says of a damaged input.
    chosen = [one for one in gone if one.first.finding or not any(cell.finding for cell in one.first.audit.cells)]
    for one in [one for one in gone if one.first.trial.shortcut][:3] or chosen[:1]:
        yield f"In {second}, the effect of {one.first.name} on {one.first.audit.telling.subject} is {one.change}."
    if kept := next((one.first for one in changes if one.first.trial.shortcut and one not in gone), None):
        yield f"The effect of {kept.name} on {kept.audit.telling.subject} is still there in {second}."
    found = accuracy_difference(*tables.values())
    doubt = "" if found["p_adjusted"] <= alpha else ", which could be chance"
    yield (
        f"From {first} to {second}, accuracy changes by {points(found['difference'])} points "
        f"({points(found['difference_low'])} to {points(found['difference_high'])}){doubt}."
    )
