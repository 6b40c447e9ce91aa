"""An effect in words."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from icswidget.effects.effect import Effect
from icswidget.support.wording import class_words, fixed, plural, signed

NEGLIGIBLE, NOTABLE = 0.005, 0.05  # changes in a probability
_SUCH_AS = {"unadjusted": "unadjusted, so only a lead"}
Verdict = Literal["raises", "lowers", "within_null"]


@dataclass(frozen=True)
class Telling:
    """What the sentences about one result have in common."""

    subject: str  # what rises or falls
    raw: bool  # it is no probability, so nothing is known of its scale
    alpha: float

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Telling":
        raw, other = settings["output"] == "raw", settings.get("versus_name")
        subject = class_words(settings["target_name"], "output" if raw else "class")
        return cls(subject if other is None else f"{subject} against {class_words(other)}", raw, settings["alpha"])

    def verdict(self, effect: Effect) -> Verdict:
        """Whether having the concept raises the class or lowers it, beyond chance and beyond the negligible."""
        if not effect.p <= self.alpha or self._negligible(effect.value):
            return "within_null"
        return "raises" if effect.value > 0 else "lowers"

    def is_clear(self, effect: Effect, example: int | None) -> bool:
        """Whether to draw it in colour. An edit's effect on one example is a plain fact, and needs no test."""
        if example is not None and (not abs(effect.local[example]) > 0 or self._negligible(effect.local[example])):
            return False
        return (example is not None and effect.evidence == "measured") or self.verdict(effect) != "within_null"

    def _negligible(self, *values: float) -> bool:
        return not self.raw and max(map(abs, values)) < NEGLIGIBLE

    def overall(self, name: str, effect: Effect) -> str:
        """The row's sentence, about all the examples."""
        if effect.remark:
            return f"{name}: {effect.remark}"
        tried, n = ~np.isnan(effect.local), len(effect.local)
        sample = None if tried.all() else f"It was tried on {tried.sum():,} of the {n:,} examples."
        effect = replace(effect, local=effect.local[tried], has=effect.has[tried]) if sample else effect
        if effect.evidence == "measured" and not effect.has.any():  # a file of format 9 has an effect of 0 for this
            return f"{name}: the edit changes none of the examples{' tried' * bool(sample)}, so nothing was tested."
        return " ".join(filter(None, [self._change(name, effect), sample, self._spread(effect), self._use(effect)]))

    def _change(self, name: str, effect: Effect) -> str:
        value, start, evidence = effect.value, self._start(name, effect), effect.evidence
        if evidence != "measured" and effect.has.mean() < 0.05 and (self.raw or abs(value) < NOTABLE):
            return f"{name}: the layer finds little of it in these examples (effect {signed(value)}; {evidence})."
        if not effect.local.any():
            return f"{start} does not change at all ({evidence})."
        if len(effect.local) == 1 and evidence == "measured":
            return f"{start} {self._move(value, effect)} in this one example (measured)."
        ends = effect.low, effect.high
        if np.isnan(ends).any():
            return f"{start} {self._move(value, effect)} ({evidence}, with too few bootstraps for an interval)."
        interval = " to ".join(signed(end, _digits(*ends)) for end in ends)
        if self._negligible(value) and self._negligible(*(end / 2 for end in ends)):
            change = "seems hardly to change" if evidence == "unadjusted" else "hardly changes"
            return f"{start} {change} ({interval}; {evidence})."
        if self.verdict(effect) == "within_null" and not effect.low * effect.high > 0:
            return (
                f"{start} shows no clear change (effect {signed(value, _digits(*ends))}, from {interval}; {evidence})."
            )
        interval = " to ".join(fixed(end, _digits(value)) for end in sorted(map(abs, ends)))
        sentence = f"{start} {self._move(value, effect)} ({interval}; {_SUCH_AS.get(evidence, evidence)})"
        if effect.p <= self.alpha:
            return f"{sentence}."
        if evidence == "measured" and (changed := int(effect.has.sum())) < 10:
            return f"{sentence}, but {plural(changed, 'example')} cannot rule out chance."
        return f"{sentence}, which could still be chance."

    def _start(self, name: str, effect: Effect) -> str:
        action = f" ({effect.action.removeprefix(f'{name} ')})" if effect.action else ""
        return f"Without {name}{action}, {self.subject}"

    def _move(self, value: float, effect: Effect) -> str:
        way = "fall" if value >= 0 else "rise"
        return (
            f"{f'may {way}' if effect.evidence == 'unadjusted' else f'{way}s'} by {fixed(abs(value), _digits(value))}"
        )

    def _spread(self, effect: Effect) -> str | None:
        """What a mean over all the examples hides."""
        local, n, having = effect.local, len(effect.local), effect.has > 0.5
        if effect.evidence == "unadjusted" or n == 1 or self.raw:
            return None
        is_counted = not np.isnan(effect.members).any()
        if is_counted and self.verdict(effect) != "within_null" and 0 < having.sum() <= 0.8 * n:
            which = "that the edit changes" if effect.evidence == "measured" else "that have it"
            mean = float(local[having].mean())
            return f"In the {having.sum():,} of {n:,} examples {which}, it {self._move(mean, effect)}."
        largest, unclear = float(np.abs(local).max()), not effect.low * effect.high > 0
        if effect.evidence != "measured" or not (unclear or abs(effect.value) < NOTABLE):
            return None
        if effect.changed >= 0.05 and largest > NOTABLE:
            return f"Single examples move by up to {fixed(largest)}, and {effect.changed:.0%} of predictions change."
        return (
            f"Single examples move by up to {fixed(largest)}."
            if largest > 4 * max(NOTABLE, abs(effect.value) / 2)
            else None
        )

    def _use(self, effect: Effect) -> str | None:
        """An edit of columns holds all others still, so any change at all shows that the model reads those."""
        if not effect.columns:
            return None
        columns = " or ".join(effect.columns) if len(effect.columns) < 3 else "these columns"
        if effect.local.any():
            return f"This is direct use of {columns}."
        return f"This shows no direct use of {columns}, though another value might, and other columns may be a proxy."

    def one(self, name: str, effect: Effect, index: int, probability: float) -> str:
        """About the example at this position, whose class has this probability."""
        value, has, start = float(effect.local[index]), float(effect.has[index]), self._start(name, effect)
        if effect.remark:
            return self.overall(name, effect)
        if effect.evidence == "measured":
            if np.isnan(value):
                return f"{name}: the edit was not tried on this example."
            if not has:
                return f"{name}: the edit leaves this example as it is."
            before, after = (fixed(p, _digits(value)) for p in (probability, probability - value))
            way = "falls" if value > 0 else "rises"
            change = f"stays at {before}" if before == after else f"{way} from {before} to {after}"
            return f"{start} {change} in this example (measured)."
        if has < 0.05:
            return f"{name}: this example {'does not' if has == 0 else 'does not seem to'} have it."
        doubt = f" The chance that it has the concept at all is put at {has:.0%}." if has < 0.95 else ""
        return f"{start} {self._move(value, effect)} in this example, by a rough estimate ({effect.evidence}).{doubt}"

    def in_log_odds(self, effect: Effect) -> str | None:
        if self.raw or not np.isfinite(effect.log_odds):
            return None
        return (
            f"Its effect on the log-odds of {self.subject} is {signed(effect.log_odds, 2)}. That can be large while "
            "the probability barely moves, when other cues are enough to keep the model sure."
        )


def _digits(*values: float) -> int:
    return 3 if 0 < max(map(abs, values)) < 0.02 else 2
