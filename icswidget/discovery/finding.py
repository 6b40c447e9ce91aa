"""What is known of a discovered concept in some examples, and its sentences."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from icswidget.data.previews import Preview, Shown
from icswidget.discovery.dictionary import ComponentMap, FoundConcept
from icswidget.effects.effect import Effect
from icswidget.effects.sentences import NOTABLE, Telling
from icswidget.storage.discovery import Unit
from icswidget.support.statistics import Array
from icswidget.support.wording import fixed, p_value, plural, signed

UNSTABLE = 0.6
_WORDS = 6
_COVERING = {"cell": "Covering {}", "word": "Taking out {}", "column": "Giving the columns of {} another row's values"}
HOLDS = {"word": "It holds", "column": "It is the rows where"}
_CONTROL = {"cell": "the same shape elsewhere", "word": "as many other words", "column": "as many other columns"}


class Pasting(NamedTuple):
    """The rise in the class's probability when the region is pasted onto examples of other classes."""

    rise: float
    low: float
    high: float
    control: float  # the rise when another part of the same example is pasted
    turned: float  # the share of them that the model then puts in the class
    pairs: int


@dataclass(frozen=True, eq=False)
class Finding:
    """It goes with an `Effect`, whose `local` is missing for the examples that were not held out."""

    concept: FoundConcept
    unit: Unit
    input: str  # the name that previews give to the input that it lies on, if there are several
    regions: Sequence[ComponentMap]  # of each example; the concepts of one dictionary share the list
    control: Array  # each held-out example's fall when the same shape is covered elsewhere
    pasting: Pasting | None = None

    @cached_property
    def areas(self) -> Array:
        return np.array([regions.of(self.concept).mean() for regions in self.regions])

    @property
    def area(self) -> float:
        """The mean share of an example that it takes up; for a table, the share of the rows that are in its group."""
        return float((self.areas > 0 if self.unit == "column" else self.areas).mean())

    @cached_property
    def strength(self) -> Array:
        return np.array([regions.strength[list(self.concept.members)].max() for regions in self.regions])

    @property
    def held_out(self) -> Array:
        return ~np.isnan(self.control)

    @property
    def mean_control(self) -> float:
        return float(self.control[self.held_out].mean()) if self.held_out.any() else np.nan

    @property
    def in_pictures(self) -> bool:
        return self.unit == "cell" and self.regions[0].labels.ndim == 2

    def too_large(self, effect: Effect) -> bool:
        """Whether covering it matters, but most of its control must lie inside it."""
        return abs(effect.value) >= NOTABLE and bool(self.areas[self.areas > 0].mean() > 0.8)

    def best(self, most: int) -> list[int]:
        return [index for index in np.argsort(-self.strength, kind="stable")[:most].tolist() if self.areas[index]]

    def shown(self, preview: Preview) -> Shown:
        """The part of an example's preview that its region lies on."""
        return next((one for one in preview.get("others", ()) if one.get("name") == self.input), preview)

    @property
    def columns(self) -> list[str]:
        groups = self.concept.dictionary.groups
        return list(dict.fromkeys(name for i in self.concept.members if groups for name in groups[i].columns))

    @cached_property
    def description(self) -> str | None:
        """For a table, what sets the group apart. For text, the words that are both common in it and special to it."""
        if groups := self.concept.dictionary.groups:
            return ", or ".join(groups[member].description for member in self.concept.members) or None
        inside, everywhere = Counter[str](), Counter[str]()
        for regions in self.regions if self.unit == "word" else ():
            words = [word.lower() for word in regions.words]
            everywhere.update(words)
            inside.update(word for word, chosen in zip(words, regions.of(self.concept), strict=True) if chosen)
        ranked = sorted(inside, key=lambda word: -(inside[word] ** 3) / everywhere[word] ** 2)
        return ", ".join(f"\u201c{word}\u201d" for word in ranked[:_WORDS]) or None


def rank(finding: Finding, effect: Effect, telling: Telling) -> tuple[int, float]:
    """Sorts those that raise the class first, by how far they pass their control, and then those that lower it."""
    verdict, excess = telling.verdict(effect), np.nan_to_num(effect.value - finding.mean_control, nan=-np.inf)
    return ["raises", "lowers", "within_null"].index(verdict), effect.value if verdict == "lowers" else -excess


def _number(value: float, telling: Telling) -> str:
    """Nothing is known of a raw output's scale, so a small one keeps two digits."""
    return fixed(value, max(2, min(12, 1 - math.floor(math.log10(abs(value) or 1)))) if telling.raw else 2)


def _moves(fall: float, telling: Telling, subject: str = "") -> str:
    subject = subject or telling.subject
    if not float(size := _number(abs(fall), telling)):
        return f"hardly moves {subject}"
    return f"{'lowers' if fall > 0 else 'raises'} {subject} by {size}"


def verdict_words(finding: Finding, effect: Effect, telling: Telling) -> str:
    if np.isnan(effect.value):
        return "not checked"
    otherwise = "too large to check" if finding.too_large(effect) else "not shown to matter"
    return {"raises": "relied on", "lowers": "counts against"}.get(telling.verdict(effect), otherwise)


def overall(name: str, finding: Finding, effect: Effect, telling: Telling) -> str:
    """The row's sentence."""
    if effect.remark:
        return telling.overall(name, effect)
    verdict, value, control = telling.verdict(effect), effect.value, finding.mean_control
    held, having = finding.held_out, finding.held_out & (finding.areas > 0)
    if not having.any():
        return f"None of the {plural(int(held.sum()), 'held-out example')} has {name}, so there was nothing to cover."
    interval = " to ".join(
        _number(end, telling) for end in sorted(np.array([effect.low, effect.high]) * (-1 if value < 0 else 1))
    )
    start = (
        f"{_COVERING[finding.unit].format(name)} {_moves(value, telling)} ({interval}; measured on {held.sum():,} "
        "held-out examples)"
    )
    if finding.too_large(effect):
        sentences = [f"{start}. It takes up nearly all of an example, which leaves no room for a control."]
    else:
        sentences = [f"{start}, and doing so to {_CONTROL[finding.unit]} {_moves(control, telling, 'it')}."]
    if verdict != "within_null":
        sentences += [f"So {'the model relies on it' if verdict == 'raises' else 'it counts against the class'}."]
        if having.sum() <= 0.8 * held.sum():
            mean = float(effect.local[having].mean())
            sentences += [f"In the {having.sum():,} that have it, the change is {_number(abs(mean), telling)}."]
    elif not finding.too_large(effect) and (value - control) * value > 0 and (telling.raw or abs(value) >= NOTABLE):
        sentences += ["That could still be chance; more examples would tell."]
    if finding.description:
        sentences += [f"{HOLDS[finding.unit]} {finding.description}."]
    if pasting := finding.pasting:
        sentences += [
            f"Pasted onto {plural(pasting.pairs, 'example')} of other classes, it {_moves(-pasting.rise, telling)} "
            f"(another part {_moves(-pasting.control, telling, 'it')}), and {pasting.turned:.0%} of them change to "
            "that class."
        ]
    if finding.concept.stability < UNSTABLE:
        sentences += ["It is unstable: other examples give another concept."]
    return " ".join(sentences)


def in_example(name: str, finding: Finding, effect: Effect, telling: Telling, index: int, probability: float) -> str:
    if not finding.areas[index]:
        return f"This example does not have {name}."
    if not finding.held_out[index]:
        return f"This example has {name}, but is not among those held out to check it."
    after, control = (_number(probability - fall, telling) for fall in (effect.local[index], finding.control[index]))
    return (
        f"{_COVERING[finding.unit].format(name)} takes {telling.subject} from {_number(probability, telling)} to "
        f"{after} in this example. Doing so to {_CONTROL[finding.unit]} gives {control}."
    )


def none_needed(checked: Sequence[tuple[Finding, Effect]], telling: Telling) -> list[str]:
    """A note, since a newcomer may take this for a sign that the model uses none of them."""
    if not checked or any(
        one.too_large(effect) or np.isnan(effect.value) or telling.verdict(effect) == "raises"
        for one, effect in checked
    ):
        return []
    return [
        "No found concept is shown to matter alone. A model often has several cues, any of which is enough. Merge some "
        "to cover them together, paste them onto other classes, or give more examples."
    ]


def facts(finding: Finding) -> str:
    whole = {"cell": "the area", "word": "the words", "column": "the rows"}[finding.unit]
    unstable = ", which is low" * (finding.concept.stability < UNSTABLE)
    return f"{finding.area:.0%} of {whole}; stability {fixed(finding.concept.stability)}{unstable}"


def details(finding: Finding, effect: Effect) -> list[str]:
    concept, share = finding.concept, "of the rows" if finding.unit == "column" else "of an example, on average"
    sentences = [
        f"It was found at the layer {concept.dictionary.layer}, and takes up {finding.area:.0%} {share}. Its stability "
        f"is {fixed(concept.stability)}: the cosine with its partner in a fit to other examples, where 1 is identical."
    ]
    if not np.isnan(effect.value):
        excess = signed(effect.value - finding.mean_control, 2)
        changes = (
            "" if np.isnan(effect.changed) else f", and covering it changes {effect.changed:.0%} of the predictions"
        )
        sentences += [
            f"Its effect less its control is {excess} ({p_value(effect.p)}){changes}. A concept that is not shown to "
            "matter may still be used, when other parts are enough without it. Pasting onto other classes tests that."
        ]
    return sentences
