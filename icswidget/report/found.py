"""A found concept in words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from icswidget.discovery.regions import ConceptRegions
from icswidget.effects.effect import EffectRow, RecheckVerdict, Verdict
from icswidget.report.effects import EffectWording, removal_sentences
from icswidget.support.statistics import Array
from icswidget.support.wording import fixed, p_value, plural, signed

_COVERING = {"cell": "Covering {}", "word": "Taking out {}", "column": "Giving the columns of {} another row's values"}
_CONTROL = {"cell": "the same shape elsewhere", "word": "as many other words", "column": "as many other columns"}
_WHOLE = {"cell": "the area", "word": "the words", "column": "the rows"}
_MOST_HAVING = 0.8  # of the held-out examples; if more have the concept, their own mean says nothing new


def description(regions: ConceptRegions) -> str | None:
    """Say what sets a group of rows apart, or which words are typical of a concept in text."""
    if regions.groups:
        return ", or ".join(group.description for group in regions.groups) or None
    return ", ".join(f"\u201c{word}\u201d" for word in regions.typical_words) or None


def content_sentence(regions: ConceptRegions) -> str | None:
    content = description(regions)
    if not content:
        return None
    return f"It is the rows where {content}." if regions.unit == "column" else f"It holds {content}."


@dataclass(frozen=True)
class FoundWording:
    """Writes the sentences about one found concept."""

    row: EffectRow
    regions: ConceptRegions
    wording: EffectWording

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

    def verdict(self) -> str:
        effect = self.row.effect
        if np.isnan(effect.value):
            return "not checked"
        if effect.is_clear:
            return "relied on" if effect.verdict is Verdict.RAISES else "counts against"
        if effect.recheck and effect.recheck.verdict is RecheckVerdict.ARTEFACT:
            return "due to the fill"
        return "too large to check" if self._is_too_large else "not shown to matter"

    def overall(self) -> str:
        """Write the row's sentences."""
        effect = self.row.effect
        if effect.missing_reason:
            return self.wording.overall(self.row)
        having = effect.tested & (self.regions.areas > 0)
        if not having.any():
            held_out = plural(int(effect.tested.sum()), "held-out example")
            return f"None of the {held_out} has {self.row.name}, so there was nothing to cover."
        sentences: list[str | None] = [self._covering(), *self._conclusion(having), *removal_sentences(effect)]
        sentences += [content_sentence(self.regions), self._pasting()]
        if self.is_unstable:
            sentences.append("It is unstable: other examples give another concept.")
        return " ".join(filter(None, sentences))

    def _covering(self) -> str:
        effect = self.row.effect
        unit = self.regions.unit
        sign = -1 if effect.value < 0 else 1
        interval = " to ".join(map(self._number, sorted([sign * effect.low, sign * effect.high])))
        start = (
            f"{_COVERING[unit].format(self.row.name)} {self._moves(effect.value, self.wording.subject)} "
            f"({interval}; measured on {effect.tested.sum():,} held-out examples)"
        )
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
        return (
            f"Pasted onto {plural(pasting.pairs, 'example')} of other classes, it "
            f"{self._moves(-pasting.rise, self.wording.subject)} (another part {self._moves(-pasting.control, 'it')}), "
            f"and {pasting.flip_rate:.0%} of them change to that class."
        )

    def in_example(self, index: int, probability: float) -> str:
        name = self.row.name
        effect = self.row.effect
        if not self.regions.areas[index]:
            return f"This example does not have {name}."
        if effect.control is None or not effect.tested[index]:
            return f"This example has {name}, but is not among those held out to check it."
        after = self._number(probability - effect.local[index])
        control = self._number(probability - effect.control[index])
        unit = self.regions.unit
        return (
            f"{_COVERING[unit].format(name)} takes {self.wording.subject} from {self._number(probability)} to "
            f"{after} in this example. Doing so to {_CONTROL[unit]} gives {control}."
        )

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
        if np.isnan(effect.value):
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
