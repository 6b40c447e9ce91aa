"""An audit's findings, in the order of their importance, as sentences that need no manual."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from icswidget.auditing.differences import Difference
from icswidget.auditing.records import LARGE, Cell, ClassAudit
from icswidget.discovery.finding import HOLDS
from icswidget.effects.sentences import NOTABLE
from icswidget.support.wording import first_few, fixed, model_words, plural, signed

_TAKING_OUT = {"cell": "Covering {}", "word": "Taking out {}", "column": "Replacing the columns of {}"}
_WHOLE = {"cell": "the area", "word": "the words", "column": "the columns"}
_EVIDENCE = {"adjusted": "estimated from annotations", "unadjusted": "a rough estimate, so only a lead"}


class Accuracy(NamedTuple):
    """On the class's examples that have the concept, and then without it."""

    having: float
    lacking: float
    sentence: str


class Lead(NamedTuple):
    cell: Cell
    shortcut: bool
    title: str
    reading: str
    accuracy: Accuracy


def is_flagged(cell: Cell) -> bool:
    """An estimate from annotations must itself be more than chance. A pasting speaks for itself."""
    if not cell.trial.shortcut or not (cell.trial.pasted or cell.clear):
        return False
    # A found group of words that holds a flagged word would only repeat it.
    return not cell.finding or not any(other.trial.shortcut and other.trial.word for other in cell.audit.cells)


def leads(audits: Sequence[ClassAudit], differences: Mapping[tuple[int, str], Difference]) -> list[Lead]:
    """Possible shortcuts, then the other clear effects, then rough estimates. Within each, the largest is first."""
    found = []
    for cell in (cell for audit in audits for cell in audit.cells):
        if (flagged := is_flagged(cell)) or (cell.clear and abs(cell.effect.value) >= NOTABLE):
            accuracy, difference = _accuracy(cell), differences.get((cell.audit.target, cell.name))
            where = f"In {model_words(cell.audit.model)}, " * bool(differences)
            sentences = [_effect(cell, where), _content(cell), _enough(cell, flagged), accuracy.sentence]
            sentences += [difference.seen_from(cell.audit.model)] if difference else []
            found.append(Lead(cell, flagged, _title(cell, flagged, where), " ".join(filter(None, sentences)), accuracy))
    return sorted(
        found, key=lambda one: (not one.shortcut, one.cell.effect.evidence == "unadjusted", -abs(one.cell.effect.value))
    )


def short_list(found: Sequence[Lead]) -> list[Lead]:
    """A concept that all classes share, such as an edit, stands once for each model and direction of its effect."""
    alike = defaultdict[object, list[Lead]](list)
    for lead in found:
        cell = lead.cell
        own = lead.shortcut or cell.finding or cell.trial.word
        alike[id(lead) if own else (cell.audit.model, cell.name, cell.effect.value > 0)].append(lead)
    merged = []
    for first, *rest in alike.values():
        others = first_few([f"{one.cell.audit.telling.subject} ({signed(one.cell.effect.value, 2)})" for one in rest])
        merged.append(first._replace(reading=f"{first.reading} It also has an effect on {others}.") if rest else first)
    return merged


def _opening(where: str, text: str) -> str:
    return where + text[0].lower() + text[1:] if where else text


def _name(cell: Cell) -> str:
    """A column of annotations may be named by any kind of word, such as "married"."""
    return cell.name if cell.effect.evidence == "measured" else f"\u201c{cell.name}\u201d"


def _title(cell: Cell, flagged: bool, where: str) -> str:
    if cell.effect.evidence == "unadjusted":
        verbs = "may rest on", "may be held back by"
    elif flagged or abs(cell.effect.value) >= LARGE:
        verbs = "rests on", "is held back by"
    else:
        verbs = "leans a little on", "is held back a little by"
    verb = verbs[cell.effect.value < 0 and not flagged]
    return _opening(where, f"The answer \u201c{cell.audit.telling.subject}\u201d {verb} {_name(cell)}")


def _effect(cell: Cell, where: str) -> str:
    effect, value, subject = cell.effect, cell.effect.value, cell.audit.telling.subject
    action = f" ({effect.action})" if effect.action and not cell.trial.word else ""
    start = _TAKING_OUT[cell.finding.unit].format(cell.name) if cell.finding else f"Taking out {_name(cell)}{action}"
    way = ("lower" if value >= 0 else "raise") + "s" * (effect.evidence == "measured")
    ends = sorted(end * (1 if value >= 0 else -1) for end in (effect.low, effect.high))
    evidence = (
        _EVIDENCE.get(effect.evidence) or f"measured on {plural(int(np.isfinite(effect.local).sum()), 'example')}"
    )
    doubt = "" if cell.clear else " That alone could be chance."
    return _opening(
        where,
        f"{start} {'would ' * (effect.evidence != 'measured')}{way} the probability of {subject} by "
        f"{fixed(abs(value))} on average ({fixed(ends[0])} to {fixed(ends[1])}; {evidence}).{doubt}",
    )


def _content(cell: Cell) -> str | None:
    finding = cell.finding
    return f"{HOLDS[finding.unit]} {finding.description}." if finding and finding.description else None


def _enough(cell: Cell, flagged: bool) -> str | None:
    trial, finding, subject = cell.trial, cell.finding, cell.audit.telling.subject
    if not flagged and not (trial.pasted and trial.turned >= 0.5):
        return None
    if not trial.pasted:
        turning = f"By the same estimate, it is enough to turn {trial.turned:.0%} of other classes' examples into"
    else:
        size = finding and f"It takes up {finding.areas[trial.has == 1].mean():.0%} of {_WHOLE[finding.unit]}. "
        onto = f"{plural(trial.pasted, 'example')} of other classes"
        turning = f"{size or ''}Pasted onto {onto}, it turns {trial.turned:.0%} of them into"
    verdict = f" That is typical of a shortcut, but only you can say whether {subject} should depend on it."
    return f"{turning} {subject}.{verdict * flagged}"


def _accuracy(cell: Cell) -> Accuracy:
    right, has, without = cell.audit.right, cell.trial.has, cell.trial.right_without
    if (tried := ~np.isnan(without) & (has != 0)).any():
        before, after = float(right[tried].mean()), float(without[tried].mean())
        count = plural(int(tried.sum()), "example")
        if (np.isnan(without) & (has != 0)).any():
            count = f"a sample of {count}"
        elif not tried.all():
            count = f"the {tried.sum():,} of {len(tried):,} examples that have it"
        return Accuracy(before, after, f"Accuracy on {count} is {before:.0%} with it, and {after:.0%} without.")
    sides = [right[has == side] for side in (1, 0)]
    shares = [float(side.mean()) if len(side) else np.nan for side in sides]
    noun = "annotated example" if np.isnan(has).any() else "example"
    parts = [
        f"{share:.0%} on the {plural(len(side), noun)} {word} it"
        for share, side, word in zip(shares, sides, ("with", "without"), strict=True)
        if len(side)
    ]
    return Accuracy(shares[0], shares[1], f"Accuracy is {', and '.join(parts)}." if parts else "")
