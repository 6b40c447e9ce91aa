"""In words, what the effect of a concept that has only items rests on: what was changed, or what bounds it."""

from collections.abc import Mapping, Sequence
from typing import Any

from icswidget.cav.item_effects.question import Basis
from icswidget.cues.cue import Kind
from icswidget.cues.markers import Relation
from icswidget.effects.result import Caveat
from icswidget.report.notes import Wordings, note_sentence
from icswidget.support.wording import first_few, listed, plural, signed

_NAMED = 4  # columns
_WORTH_LISTING = 0.005
_ALL_OF_IT = 0.75  # the share of the probe's gap that an edit must close, to need no remark


def _condition(column: str, relation: str, values: Sequence[str]) -> str:
    if relation == Relation.AMONG:
        return f"{column} is {values[0]}" if len(values) == 1 else f"{column} is one of {first_few(values)}"
    return " ".join([column, "is", relation, *values])


def _columns(
    columns: Sequence[str], conditions: Sequence[Any], read: bool, defining: bool, apart: Mapping[str, float]
) -> str:
    names = listed(columns) if len(columns) <= _NAMED else first_few(columns)
    where = " and ".join(_condition(*condition) for condition in conditions)
    done = f"Where {where}, the negatives' values were put in."
    if not read:
        first = f"The items differ from their negatives in {names}, which the model does not read."
    elif defining:
        first = f"The items differ from their negatives in {names}. {done}"
    else:
        first = f"No column defines the items, but they tend to differ from their negatives in {names}. {done}"
    others = [f"{column} (about {signed(fall, 2)})" for column, fall in apart.items() if abs(fall) >= _WORTH_LISTING]
    if not others:
        return first
    return f"{first} They also differ in columns that were left alone, with effects of their own: {listed(others)}."


def _what_is_left(closed: float) -> str:
    if closed >= _ALL_OF_IT:
        return "After that edit, the concept's probe no longer sees it."
    return (
        f"By the concept's probe, that is only {closed:.0%} of what sets the items apart, and the interval allows for "
        "the rest."
    )


def _cue(cue_kind: str, cue: str, closed: float) -> str:
    what = {Kind.MARK.value: "a mark", Kind.PHRASE.value: f"\u201c{cue}\u201d"}.get(cue_kind, cue)
    found = f"The items differ from their negatives by {what}, so the edit takes that out of any example that shows it."
    return f"{found} {_what_is_left(closed)}"


def _surroundings(moved: int, having: int, closed: float) -> str:
    found = "The items differ from their negatives in what lies around the subject."
    done = f"Of the {plural(having, 'example')} in such surroundings, {moved:,} had their subject put in a negative's."
    return f"{found} {done} {_what_is_left(closed)}"


def _region(area: float, closed: float) -> str:
    blurred = f"The places where the concept's map shows it were blurred, which is {area:.0%} of a picture on average."
    return f"{blurred} That takes out all else that is there too. {_what_is_left(closed)}"


_BASES: Wordings = {
    Basis.COLUMNS: _columns,
    Basis.CUE: _cue,
    Basis.SURROUNDINGS: _surroundings,
    Basis.REGION: _region,
    Basis.PAIRS: lambda pairs: (
        f"The bounds come from the model's outputs for {plural(pairs, 'item')} and their twins among the negatives."
    ),
    Basis.ADDED: (
        "The items differ from their negatives by {cue}, which cannot be taken out. The bounds come from adding it to "
        "the negatives."
    ),
    Basis.UNPAIRED: (
        "The items may differ from their negatives in other ways too, and the bounds allow for that. They are "
        "narrowest if the negatives are the items themselves without the concept."
    ),
}


def basis_sentences(basis: Caveat) -> str:
    return note_sentence(basis, _BASES)
