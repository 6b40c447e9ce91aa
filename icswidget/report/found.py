"""A found concept in words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from icswidget.discovery.dictionary import Tally
from icswidget.discovery.regions import ConceptRegions
from icswidget.effects.effect import EffectRow, RecheckVerdict, Verdict
from icswidget.report.effects import EffectWording, flip_count, flip_words, removal_sentences
from icswidget.report.titles import label_of
from icswidget.support.statistics import Array
from icswidget.support.wording import fixed, p_value, plural, signed

_COVERING = {"cell": "Covering {}", "word": "Taking out {}", "column": "Giving the columns of {} another row's values"}
_CONTROL = {"cell": "the same shape elsewhere", "word": "as many other words", "column": "as many other columns"}
_WHOLE = {"cell": "the area", "word": "the words", "column": "the rows"}
_MOST_HAVING = 0.8  # of the held-out examples; if more have the concept, their own mean says nothing new


def description(regions: ConceptRegions) -> str | None:
    """Say what sets a group of rows apart and in how many of them, or which words are typical of a concept in text."""
    if not regions.groups:
        return ", ".join(f"\u201c{word}\u201d" for word in regions.typical_words) or None
    if any(regions.tallies):
        return ", or ".join("; ".join(map(_in_group, tallies)) for tallies in _present(regions)) or None
    uncounted = _uncounted(regions)
    return f"more often than in other rows, {uncounted}" if uncounted else None


def content_sentence(regions: ConceptRegions) -> str | None:
    if any(regions.tallies):
        groups = ", and ".join(map(_group_words, _present(regions)))
        return f"It is {groups}." if groups else None
    content = description(regions)
    if not content:
        return None
    return f"It is a group of rows in which, {content}." if regions.unit == "column" else f"It holds {content}."


def _present(regions: ConceptRegions) -> list[Sequence[Tally]]:
    """The tallies of those of its groups that have rows among these examples."""
    return [tallies for tallies in regions.tallies if tallies and tallies[0].rows]


def _uncounted(regions: ConceptRegions) -> str:
    """A concept from a file of format 9 cannot be counted."""
    return ", or ".join(group.description for group in regions.groups if group.description)


def _in_group(tally: Tally) -> str:
    return f"{tally.words} in {tally.inside:,} of {plural(tally.rows, 'row')}"


def _group_words(tallies: Sequence[Tally]) -> str:
    clauses = []
    for tally in tallies:
        count = "all" if tally.inside == tally.rows else f"{tally.inside:,}"
        elsewhere = f" ({tally.outside / tally.others:.0%} of the other rows)" if tally.others else ""
        clauses.append(f"{tally.words} in {count} of them{elsewhere}")
    return f"a group of {plural(tallies[0].rows, 'row')}: {'; '.join(clauses)}"


@dataclass(frozen=True)
class FoundWording:
    """Writes the sentences about one found concept."""

    row: EffectRow
    regions: ConceptRegions
    wording: EffectWording

    @property
    def _label(self) -> str:
        return label_of(self.row.name, self.regions)

    @property
    def is_unstable(self) -> bool:
        return self.regions.concept.stability < self.wording.rules.least_stability

    @property
    def _is_too_large(self) -> bool:
        return self.regions.is_too_large(self.row.effect, self.wording.rules)

    def _number(self, value: float) -> str:
        """Nothing is known of a raw output's scale, so a small one keeps two digits."""
        if not self.wording.rules.raw:
            return fixed(value)
        digits = 1 - math.floor(math.log10(abs(value) or 1))
        return fixed(value, max(2, min(12, digits)))

    def _moves(self, fall: float, subject: str) -> str:
        size = self._number(abs(fall))
        if not float(size):
            return f"hardly moves {subject}"
        return f"{'lowers' if fall > 0 else 'raises'} {subject} by {size}"

    def _change(self, fall: float, low: float, high: float, basis: str, of_rise: bool = False) -> str:
        """Say how the class moves, with the interval. It claims no direction that the interval does not bear.

        A signed number is the table's: the fall, or for pasting, the rise.
        """
        subject = self.wording.subject
        if low * high > 0:
            interval = " to ".join(map(self._number, sorted([abs(low), abs(high)])))
            return f"{self._moves(fall, subject)} ({interval}; {basis})"
        size = f"effect {self._signed(fall)}"
        if of_rise:
            size, low, high = self._signed(-fall), -high, -low
        interval = f"from {self._signed(low)} to {self._signed(high)}"
        if not float(self._number(max(abs(low), abs(high)) / 2)):
            return f"hardly moves {subject} ({interval.removeprefix('from ')}; {basis})"
        return f"makes no clear change to {subject} ({size}, {interval}; {basis})"

    def _signed(self, value: float) -> str:
        number = self._number(value)
        return f"+{number}" if value > 0 and float(number) else number

    def verdict(self) -> str:
        effect = self.row.effect
        if np.isnan(effect.value):
            return "not checked"
        if effect.cancels:
            return flip_words(effect)
        if effect.is_clear:
            return "relied on" if effect.verdict is Verdict.RAISES else "counts against"
        if effect.recheck and effect.recheck.verdict is RecheckVerdict.ARTEFACT:
            return "due to the fill"
        return "too large to check" if self._is_too_large else "not shown to matter"

    def overall(self) -> str:
        """Write the row's sentences."""
        effect = self.row.effect
        if effect.missing_reason:
            return self.wording.overall(self.row.replace(name=self._label))
        having = effect.tested & (self.regions.areas > 0)
        if not having.any():
            held_out = plural(int(effect.tested.sum()), "held-out example")
            return f"None of the {held_out} has {self._label}, so there was nothing to cover."
        sentences: list[str | None]
        if effect.control is None:
            sentences = [
                f"{self._covering()}.",
                "The test was stopped there, with no control, since it would show little.",
            ]
        else:
            sentences = [*(self._flipping() if effect.cancels else self._by_the_mean(having))]
        sentences += [*removal_sentences(effect), content_sentence(self.regions), self._pasting()]
        if self.is_unstable:
            sentences.append("It is unstable: other examples give another concept.")
        return " ".join(filter(None, sentences))

    def _flipping(self) -> list[str]:
        effect = self.row.effect
        covering = _COVERING[self.regions.unit].format(self._label)
        flips = f"{covering} changes the answer in {flip_count(effect)}, among those held out."
        return [flips, self.wording.hiding_mean(effect), self._against_control()]

    def _by_the_mean(self, having: Array) -> list[str]:
        effect = self.row.effect
        sentences = [self._covering_and_control(), *self._conclusion(having)]
        if effect.replace(control=None).cancels:
            sentences.append(f"The answer changes in {flip_count(effect)}, but the control upsets the model too.")
            sentences.append(self._against_control())
        return sentences

    def _against_control(self) -> str:
        effect = self.row.effect
        own = self._number(effect.mean_move)
        control = self._number(effect.control_move)
        return f"Examples move by {own} on average, against {control} for {_CONTROL[self.regions.unit]}."

    def _covering(self) -> str:
        effect = self.row.effect
        unit = self.regions.unit
        basis = f"measured on {effect.tested.sum():,} held-out examples"
        return f"{_COVERING[unit].format(self._label)} {self._change(effect.value, effect.low, effect.high, basis)}"

    def _covering_and_control(self) -> str:
        effect = self.row.effect
        unit = self.regions.unit
        start = self._covering()
        if self._is_too_large:
            return f"{start}. It takes up nearly all of an example, which leaves no room for a control."
        return f"{start}, and doing so to {_CONTROL[unit]} {self._moves(effect.mean_control, 'it')}."

    def _conclusion(self, having: Array) -> Iterator[str]:
        effect = self.row.effect
        if effect.is_clear:
            yield (
                "So the model relies on it." if effect.verdict is Verdict.RAISES else "So it counts against the class."
            )
            if having.sum() <= _MOST_HAVING * effect.tested.sum():
                mean = float(effect.local[having].mean())
                yield f"In the {having.sum():,} that have it, the change is {self._number(abs(mean))}."
            return
        if effect.fails_recheck:
            return
        beats_control = (effect.value - effect.mean_control) * effect.value > 0
        if beats_control and self.wording.rules.is_notable(effect.value) and not self._is_too_large:
            yield "That could still be chance; more examples would tell."

    def _pasting(self) -> str | None:
        pasting = self.regions.pasting
        if not pasting:
            return None
        basis = f"taken from {plural(pasting.sources or pasting.pairs, 'example')}"
        change = self._change(-pasting.rise, -pasting.high, -pasting.low, basis, of_rise=True)
        return (
            f"Pasted onto {plural(pasting.pairs, 'example')} of other classes, it {change}, and "
            f"{pasting.flip_rate:.0%} of them change to that class. "
            f"Pasting another part gives {self._signed(pasting.control)}."
        )

    def in_example(self, index: int, probability: float) -> str:
        name = self._label
        effect = self.row.effect
        if not self.regions.areas[index]:
            return f"This example does not have {name}."
        if not effect.tested[index]:
            return f"This example has {name}, but is not among those held out to check it."
        after = self._number(probability - effect.local[index])
        unit = self.regions.unit
        sentence = (
            f"{_COVERING[unit].format(name)} takes {self.wording.subject} from {self._number(probability)} to "
            f"{after} in this example."
        )
        if effect.control is None or np.isnan(effect.control[index]):
            return sentence
        return f"{sentence} Doing so to {_CONTROL[unit]} gives {self._number(probability - effect.control[index])}."

    def facts(self) -> str:
        regions = self.regions
        facts = f"{regions.area:.0%} of {_WHOLE[regions.unit]}; stability {fixed(regions.concept.stability)}"
        return f"{facts}, which is low" if self.is_unstable else facts

    def details(self) -> list[str]:
        concept = self.regions.concept
        effect = self.row.effect
        share = "of the rows" if self.regions.unit == "column" else "of an example, on average"
        origin = (
            f"It was found at the layer {concept.dictionary.layer}, and takes up {self.regions.area:.0%} {share}. Its "
            f"stability is {fixed(concept.stability)}: the cosine with its partner in a fit to other examples, where 1 "
            "is identical."
        )
        if np.isnan(effect.value) or effect.control is None:
            return [origin]
        excess = f"Its effect less its control is {signed(effect.value - effect.mean_control, 2)}"
        excess += f" ({p_value(effect.p_adjusted)})"
        if not np.isnan(effect.flip_rate):
            excess += f", and covering it changes {effect.flip_rate:.0%} of the predictions"
        caution = (
            "A concept that is not shown to matter may still be used, when other parts are enough without it. Pasting "
            "onto other classes tests that."
        )
        return [origin, f"{excess}. {caution}"]
