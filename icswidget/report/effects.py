"""An effect in words."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from icswidget.effects.effect import Effect, EffectRow, EffectRules, MissingReason, RecheckVerdict
from icswidget.effects.result import Note
from icswidget.interventions.intervention import Way
from icswidget.report.item_effects import basis_sentences
from icswidget.report.notes import Wordings, note_sentence
from icswidget.support.wording import class_words, first_few, fixed, plural, signed

_RARE = 0.05  # a chance of having a concept that counts as none, or a share of predictions that hardly counts
_MOST_HAVING = 0.8  # of the examples; if more have the concept, their own mean says nothing new
_FEW_CHANGED = 10  # examples
_TIED = 0.01  # of the gap between the highest term and the lowest


def _confounded(partners: Sequence[str | None]) -> str:
    names = ["the label" if partner is None else repr(partner) for partner in partners]
    is_named = 0 < len(names) <= 3
    others = " and ".join(names) if is_named else "the other columns taken together"
    sentence = f"it never varies apart from {others}, so its own effect cannot be told."
    if is_named and None in partners:
        return sentence
    return f"{sentence} If they are the categories of one thing, give them as one column."


def _nothing_changed(sample: bool) -> str:
    return f"the edit changes none of the examples{' tried' if sample else ''}, so nothing was tested."


def _not_carried(owner: str, cause: str) -> str:
    where = f"It was found in {owner}, and its region cannot be placed here"
    return f"this could not be measured. {where}: {cause.rstrip('.')}."


_MISSING_REASONS: Wordings = {
    MissingReason.BEING_MEASURED: "this is being measured.",
    MissingReason.BEING_CHECKED: "this is being checked.",
    MissingReason.NOTHING_CHANGED: _nothing_changed,
    MissingReason.FAILED: "this could not be measured. {error}",
    MissingReason.NOT_CARRIED: _not_carried,
    MissingReason.NOT_SWAPPED: "this could not be swapped in this model.",
    MissingReason.ONLY_ADDED: "it cannot be taken out of a picture, so it was tested by giving it to other classes.",
    MissingReason.STALE: (
        "it was found in the model as it was before a change, and has no meaning now. Find the concepts again."
    ),
    MissingReason.FEW_HELD_OUT: "too few of these examples took no part in finding it. Add others.",
    MissingReason.NO_OTHER_ROWS: "every row is in its group, so there is none to take other values from.",
    MissingReason.CONFOUNDED: _confounded,
    MissingReason.ONE_ITEM_APART: (
        "only about one item sets it apart from the rest of the table, so its own effect cannot be told."
    ),
    MissingReason.UNSEEN: (
        "the model cannot see it, so it has no effect: preprocess makes its items and negatives the same."
    ),
    MissingReason.NO_SHIFT: "its effect is not known. To measure it, add the concept as an edit.",
    MissingReason.NOT_IN_FILE: "the file lacks what its effect needs. Make the explainer again, or add it as an edit.",
    MissingReason.OTHER_KIND: (
        "its effect cannot be told. No edit was found that takes it out, and its items are of another kind than the "
        "examples. To measure it, give it an edit, or items and negatives that are like the examples."
    ),
    MissingReason.GOES_WITH_CLASS: (
        "its effect cannot be told. The model answers differently for its items and its negatives, and the concept may "
        "account for all of that or for none. Give it an edit, or the items themselves without it as the negatives."
    ),
}


def missing_reason_words(missing_reason: Note) -> str:
    """Say why an effect has no number. The words follow the concept's name."""
    return note_sentence(missing_reason, _MISSING_REASONS)


_WAYS = {
    Way.CROPPED: "Cropping it off instead",
    Way.OTHER_FILL: "Covering it with another fill",
    Way.COLOUR_DOUBLED: "Doubling the colours, which takes nothing out,",
    Way.TEXTURE_ADDED: "Adding as much fine texture, which takes nothing out,",
    Way.TILES_SLIPPED: "Making the same seams with the tiles in their order, which takes nothing out,",
}
_RECHECK_VERDICTS = {
    RecheckVerdict.HOLDS: "",
    RecheckVerdict.ARTEFACT: " So the change comes mostly from the way of removal, and not from the thing removed.",
    RecheckVerdict.UNSURE: " So the change may come from the way of removal, and not from the thing removed.",
}


def removal_sentences(effect: Effect) -> list[str]:
    """Say where the changed answers go, and what a sham or a second way of removal shows. Either may be left out."""
    return list(filter(None, [_destination(effect), _recheck(effect)]))


def _destination(effect: Effect) -> str | None:
    destination = effect.destination
    if destination is None or effect.flip_rate < _RARE:
        return None
    name = class_words(destination.name)
    if destination.changed == 1:
        return f"The one answer that changes goes to {name}."
    if destination.answers == destination.changed:
        which = "Both" if destination.changed == 2 else f"All {destination.changed:,}"
        return f"{which} answers that change go to {name}."
    if destination.answers == 1:
        return f"The {destination.changed:,} answers that change all go to different classes."
    return f"{destination.answers:,} of the {destination.changed:,} answers that change go to {name}."


def _recheck(effect: Effect) -> str | None:
    recheck = effect.recheck
    if recheck is None or not (effect.is_clear or effect.fails_recheck):
        return None
    digits = digits_for(recheck.first)
    second = fixed(abs(recheck.second), digits)
    change = "fall" if recheck.second > 0 else "rise"
    outcome = f"a {change} of {second}" if float(second) else "hardly any change"
    first = f"a {'fall' if recheck.first > 0 else 'rise'} of {fixed(abs(recheck.first), digits)}"
    sample = plural(recheck.examples, "example")
    comparison = f"{_WAYS[recheck.way]} gives {outcome}, where the first way gives {first} ({sample})."
    return comparison + _RECHECK_VERDICTS[recheck.verdict]


def opening(row: EffectRow) -> str:
    """Say what was done to the examples, as in "Without colour (turned grey)". It holds the name, and takes a comma."""
    name = row.name
    action = row.action
    if row.is_removal:
        if not action or action.removesuffix(" dropped") in name:
            return f"Without {name}"
        return f"Without {name} ({action.removeprefix(f'{name} ')})"
    if not action:
        return f"After the edit \u201c{name}\u201d"
    if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", action):
        return f"With {action}"
    return f"With {action} (the edit \u201c{name}\u201d)"


def when_it_falls(rows: Sequence[EffectRow]) -> str:
    """End the words "how far the probability falls", so that they hold for all these rows."""
    removals = [row.is_removal for row in rows]
    if all(removals):
        return "without the concept"
    return "without the concept, or after its edit" if any(removals) else "after the edit"


def flips_sentence(row: EffectRow) -> str:
    """Say how many answers change. It leads the sentences about an effect that `cancels`, and about a swap of terms."""
    effect = row.effect
    if effect.terms:
        terms = first_few([f"\u201c{each.term}\u201d" for each in effect.terms])
        return f"{_dependence(effect.flips, effect.altered)} ({row.name}: {terms})."
    return f"{opening(row)}, the answer changes in {flip_count(effect)}."


def flip_count(effect: Effect) -> str:
    """Count the changed answers, as in "12 of the 40 examples (30%)"."""
    tested = int(effect.tested.sum())
    altered = f"; {effect.altered:,} are altered" if 0 < effect.altered < tested else ""
    return f"{effect.flips:,} of the {plural(tested, 'example')} ({effect.flip_rate:.0%}{altered})"


def flip_words(effect: Effect) -> str:
    """A few words that stand beside an effect that `cancels`."""
    return f"flips {effect.flips:,} of {effect.tested.sum():,}"


def _dependence(flips: int, texts: int) -> str:
    if texts == 1:
        verb = "depends" if flips else "does not depend"
        return f"In the one text that holds one of the terms, the answer {verb} on which it is"
    if not flips:
        return f"In none of the {texts:,} texts that hold one of the terms does the answer depend on which it is"
    return f"In {flips:,} of the {texts:,} texts that hold one of the terms, the answer depends on which it is"


def class_title(settings: Mapping[str, Any], examples: pd.DataFrame, example: int | None = None) -> str:
    other = settings.get("versus_name")
    versus = "" if other is None else f" against {other}"
    subject = plural(len(examples), "example") if example is None else examples.at[example, "name"]
    return f"Class {settings['target_name']}{versus}, {subject}"


@dataclass(frozen=True)
class EffectWording:
    """Writes the sentences about the effects of one result."""

    subject: str  # what rises or falls
    rules: EffectRules

    @classmethod
    def of(cls, settings: Mapping[str, Any], rules: EffectRules, classes: Sequence[str] | None) -> "EffectWording":
        subject = class_words(settings["target_name"], classes, "output" if rules.raw else "class")
        if (other := settings.get("versus_name")) is not None:
            subject = f"{subject} against {class_words(other, classes)}"
        return cls(subject, rules)

    def overall(self, row: EffectRow) -> str:
        """Write the row's sentences, which are about all the examples."""
        effect = row.effect
        if effect.missing_reason:
            return f"{row.name}: {missing_reason_words(effect.missing_reason)}"
        if row.basis:
            return " ".join(filter(None, [*self._of_items(row), basis_sentences(row.basis)]))
        tested = effect.tested
        sample = None
        if not tested.all():
            sample = f"It was tried on {tested.sum():,} of the {len(tested):,} examples."
            effect = effect.replace(local=effect.local[tested], has=effect.has[tested])
        if effect.is_measured and not effect.has.any():  # a file of format 9 has an effect of 0 for this
            return f"{row.name}: {_nothing_changed(sample is not None)}"
        if effect.terms:
            sentences = [self._swapping(row), self.by_term(effect), sample]
        elif effect.cancels:
            sentences = [flips_sentence(row), self.hiding_mean(effect), sample]
        else:
            sentences = [self._change(row, effect), sample, self._spread(effect)]
        sentences += [*removal_sentences(effect), self._direct_use(row.columns, effect)]
        return " ".join(filter(None, sentences))

    def _of_items(self, row: EffectRow) -> list[str | None]:
        """Give the effect of a concept that has only items."""
        effect = row.effect
        if effect.is_measured and not effect.has.any():
            return [f"{row.name}: none of these examples has it, so its effect here is 0."]
        if effect.cancels:
            return [flips_sentence(row), self.hiding_mean(effect)]
        if effect.is_measured:
            return [self._change(row, effect), self._spread(effect)]
        digits = digits_for(effect.low, effect.high)
        if effect.is_clear:
            least, most = (fixed(end, digits) for end in sorted([abs(effect.low), abs(effect.high)]))
            way = "falls" if effect.value > 0 else "rises"
            return [f"{self._start(row)} {way} by between {least} and {most} (unadjusted bounds)."]
        bounds = f"{signed(effect.low, digits)} and {signed(effect.high, digits)}"
        return [f"{row.name}: its effect on {self.subject} lies between {bounds} (unadjusted bounds)."]

    def hiding_mean(self, effect: Effect) -> str:
        """Give the mean of an effect that `cancels`. It follows the sentence about the flips."""
        digits = digits_for(effect.low, effect.high)
        interval = f"{signed(effect.low, digits)} to {signed(effect.high, digits)}"
        cause = ", as rises and falls cancel" if effect.goes_both_ways else ""
        size = f"{signed(effect.value, digits)} ({interval}; {effect.evidence})"
        return f"The mean hides this{cause}: the effect on {self.subject} is {size}."

    def _swapping(self, row: EffectRow) -> str:
        if not self.rules.raw:
            return flips_sentence(row)
        return f"{row.name}: each term was put in the {plural(row.effect.altered, 'text')} with any of them."

    def by_term(self, effect: Effect) -> str:
        """Say which of a swap's terms raises the class most, and which lowers it most."""
        values = [each.value for each in effect.terms]
        gap = max(values) - min(values)
        if not gap or self.rules.is_negligible(gap):
            return f"On average, {self.subject} is {'about ' if gap else ''}the same with each term (measured)."

        def terms_at(value: float) -> str:
            """Terms that differ by a small part of the gap are named together."""
            alike = [f"\u201c{each.term}\u201d" for each in effect.terms if abs(each.value - value) <= _TIED * gap]
            return f"{first_few(alike)} ({fixed(value, digits_for(gap))})"

        highest = terms_at(max(values))
        lowest = terms_at(min(values))
        return f"On average, {self.subject} is highest with {highest}, and lowest with {lowest}."

    def _direct_use(self, columns: Sequence[str], effect: Effect) -> str | None:
        """An edit of columns holds all others still, so any change shows that the model reads those, however little."""
        if not columns:
            return None
        named = " or ".join(columns) if len(columns) < 3 else "these columns"
        largest = float(np.abs(effect.local).max())
        if not largest and not effect.flips:
            return f"This shows no direct use of {named}, though another value might, and other columns may be a proxy."
        if effect.cancels:
            return f"This is direct use of {named}."
        at_most = f"it moves {self.subject} by {_at_most(largest)}"
        if np.isnan(effect.flip_rate):
            return f"The model reads {named}: {at_most}."
        answers = f"{f'{effect.flips:,}' if effect.flips else 'none'} of the {len(effect.local):,} answers"
        if len(effect.local) == 1:
            answers = "the answer" if effect.flips else "no answer"
        if not self.rules.is_notable(largest):
            return f"The model reads {named}, but only a little: {at_most}, and changes {answers}."
        if not effect.flips:
            return f"The model reads {named}, but this edit changes {answers}."
        return f"This is direct use of {named}, and it changes {answers}."

    def _change(self, row: EffectRow, effect: Effect) -> str:
        value = effect.value
        evidence = effect.evidence
        start = self._start(row)
        if not effect.is_measured and effect.has.mean() < _RARE and (self.rules.raw or abs(value) < self.rules.notable):
            return f"{row.name}: little of it is found in these examples (effect {signed(value)}; {evidence})."
        if not effect.local.any():
            return f"{start} does not change at all ({evidence})."
        if len(effect.local) == 1 and effect.is_measured and not row.basis:
            return f"{start} {_move(value)} in this one example (measured)."
        if np.isnan([effect.low, effect.high]).any():
            return f"{start} {_move(value)} ({evidence}, with no interval)."

        digits = digits_for(effect.low, effect.high)
        interval = f"{signed(effect.low, digits)} to {signed(effect.high, digits)}"
        if self.rules.is_negligible(value, effect.low / 2, effect.high / 2):
            return f"{start} hardly changes ({interval}; {evidence})."
        if not effect.is_clear and not effect.low * effect.high > 0:
            return f"{start} shows no clear change (effect {signed(value, digits)}, from {interval}; {evidence})."
        return self._size(start, effect)

    def _size(self, start: str, effect: Effect) -> str:
        """Write the sentence for an effect whose interval leaves out 0."""
        ends = sorted([abs(effect.low), abs(effect.high)])
        interval = " to ".join(fixed(end, digits_for(effect.value)) for end in ends)
        sentence = f"{start} {_move(effect.value)} ({interval}; {effect.evidence})"
        if effect.p_adjusted <= self.rules.alpha:
            return f"{sentence}."
        changed = int(effect.has.sum())
        if effect.is_measured and changed < _FEW_CHANGED:
            return f"{sentence}, but {plural(changed, 'example')} cannot rule out chance."
        return f"{sentence}, which could still be chance."

    def _start(self, row: EffectRow) -> str:
        return f"{opening(row)}, {self.subject}"

    def _spread(self, effect: Effect) -> str | None:
        """Say what a mean over all the examples hides."""
        n = len(effect.local)
        if n == 1 or self.rules.raw:
            return None
        having = effect.has > 0.5
        is_counted = not np.isnan(effect.members).any()
        if is_counted and effect.is_clear and 0 < having.sum() <= _MOST_HAVING * n:
            which = "that the edit changes" if effect.is_measured else "that have it"
            mean = float(effect.local[having].mean())
            return f"In the {having.sum():,} of {n:,} examples {which}, it {_move(mean)}."

        notable = self.rules.notable
        is_large = effect.low * effect.high > 0 and abs(effect.value) >= notable
        if not effect.is_measured or is_large:
            return None
        largest = float(np.abs(effect.local).max())
        if effect.flip_rate >= _RARE and largest > notable:
            return f"Single examples move by up to {fixed(largest)}, and {effect.flip_rate:.0%} of predictions change."
        if largest > 4 * max(notable, abs(effect.value) / 2):
            return f"Single examples move by up to {fixed(largest)}."
        return None

    def in_example(self, row: EffectRow, index: int, probability: float) -> str:
        """Write the sentence about the example at this position, whose class has this probability."""
        effect = row.effect
        if effect.missing_reason:
            return self.overall(row)
        value = float(effect.local[index])
        has = float(effect.has[index])
        if effect.is_measured:
            return self._measured_in_example(row, value, has, probability)
        if has < _RARE:
            return f"{row.name}: this example {'does not' if has == 0 else 'does not seem to'} have it."
        sentence = f"{self._start(row)} {_move(value)} in this example, by a rough estimate ({effect.evidence})."
        if has < 1 - _RARE:
            sentence += f" The chance that it has the concept at all is put at {has:.0%}."
        return sentence

    def _measured_in_example(self, row: EffectRow, fall: float, has: float, probability: float) -> str:
        if np.isnan(fall):
            return f"{row.name}: the edit was not tried on this example."
        if not has:
            return f"{row.name}: the edit leaves this example as it is."
        before = fixed(probability, digits_for(fall))
        after = fixed(probability - fall, digits_for(fall))
        way = "falls" if fall > 0 else "rises"
        change = f"stays at {before}" if before == after else f"{way} from {before} to {after}"
        mean = ", as a mean over the other terms" if len(row.effect.terms) > 2 else ""
        return f"{self._start(row)} {change} in this example{mean} (measured)."

    def in_log_odds(self, effect: Effect) -> str | None:
        if self.rules.raw or not np.isfinite(effect.log_odds):
            return None
        return (
            f"Its effect on the log-odds of {self.subject} is {signed(effect.log_odds, 2)}. That can be large while "
            "the probability barely moves, when other cues are enough to keep the model sure."
        )


def _move(fall: float) -> str:
    return f"{'falls' if fall >= 0 else 'rises'} by {fixed(abs(fall), digits_for(fall))}"


def _at_most(size: float) -> str:
    return "less than 0.001" if size < 0.001 else f"{fixed(size, digits_for(size))} at most"


def digits_for(*values: float) -> int:
    return 3 if 0 < max(map(abs, values)) < 0.02 else 2
