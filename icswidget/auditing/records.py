"""What an audit keeps of each class. All of its tables and sentences follow from these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from icswidget.cav.agreement import with_effects
from icswidget.cav.result import ConceptResult, details_of
from icswidget.cav.scores import verdicts
from icswidget.discovery.finding import Finding
from icswidget.effects.effect import Effect
from icswidget.effects.sentences import NOTABLE, Telling
from icswidget.support.statistics import Array, adjust
from icswidget.support.wording import fixed

LARGE = 0.15  # an effect


@dataclass(frozen=True, eq=False)
class Trial:
    """What the audit knows of one concept in one class, beyond its effect. Arrays are over the class's examples."""

    column: str  # in the overview, where the first word of every class shares a column
    p: float  # of the effect, before correction
    full: bool  # otherwise it only had a first look
    has: Array  # 1, 0, or NaN if that is not known
    right_without: Array  # whether the model is right with the concept taken out; NaN where that was not tried
    turned: float = np.nan  # the share of other classes' examples that it turns into this class
    pasted: int = 0  # how many of those it was pasted onto; with none, the share is an estimate
    shortcut: bool = False
    word: str | None = None  # if the concept is one word of the class's texts
    # For an annotation that most examples lack: how far the class would fall if they had it, and the p-value of that.
    absence: tuple[float, float] = (np.nan, np.nan)


class Cell(NamedTuple):
    """One concept in one class of one model."""

    audit: "ClassAudit"
    place: int  # among the class's concepts
    name: str
    effect: Effect
    finding: Finding | None
    trial: Trial

    @property
    def too_large(self) -> bool:
        """Whether covering it matters, but leaves no room for a control."""
        return bool(self.finding and not self.clear and self.finding.too_large(self.effect))

    @property
    def clear(self) -> bool:
        return self.audit.telling.verdict(self.effect) != "within_null"


@dataclass(frozen=True, eq=False)
class ClassAudit:
    model: str
    target: int
    positions: Array  # of its examples, among all
    result: ConceptResult
    trials: Sequence[Trial]
    # How far each concept moves the class by being absent, if that is clear over the whole table.
    by_absence: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def telling(self) -> Telling:
        return Telling.of(self.result.settings)

    @cached_property
    def predicted(self) -> Array:
        return self.result.examples["predicted"].sort_index().to_numpy()

    @property
    def right(self) -> Array:
        return self.predicted == self.target

    @cached_property
    def cells(self) -> list[Cell]:
        details = details_of(self.result)
        parts = zip(self.result.draws.index, details.effects, details.findings, self.trials, strict=True)
        return [Cell(self, place, *part) for place, part in enumerate(parts)]


class Crossing(NamedTuple):
    """Where a concept that was found in one class occurs among the examples of another."""

    model: str
    target: int
    found_in: int
    concept: str
    has: Array  # over the examples of `target`: 1, 0, or NaN if that is not known


def corrected_over_all(audits: Sequence[ClassAudit], alpha: float, correction: str) -> list[ClassAudit]:
    """With the p-values of effects, of ICS and of absences each corrected over every cell of every class and model."""
    raw = [
        (trial.p, audit.result.summary.at[name, "p_value"], trial.absence[1])
        for audit in audits
        for name, trial in zip(audit.result.draws.index, audit.trials, strict=True)
    ]
    adjusted = np.array([adjust(column, correction) for column in np.transpose(raw)])
    parts = np.split(adjusted, np.cumsum([len(audit.trials) for audit in audits])[:-1], axis=1)
    return [_with_p_values(audit, part, alpha) for audit, part in zip(audits, parts, strict=True)]


def _with_p_values(audit: ClassAudit, p_values: Array, alpha: float) -> ClassAudit:
    (of_effects, of_ics, of_absences), result, details = p_values, audit.result, details_of(audit.result)
    effects = [replace(effect, p=float(p)) for effect, p in zip(details.effects, of_effects, strict=True)]
    summary = result.summary.loc[result.draws.index].assign(p_adjusted=of_ics)
    summary["verdict"] = verdicts(summary["ics"].to_numpy(), of_ics, summary["encoded_p_adjusted"].to_numpy(), alpha)
    summary, absent = with_effects(summary, effects, result.settings, details.findings), dict[str, float]()
    for row, effect, trial, p in zip(list(summary.itertuples()), effects, audit.trials, of_absences, strict=True):
        if p <= alpha and abs(fall := trial.absence[0]) >= NOTABLE:
            absent[row.Index] = fall
            summary.loc[row.Index, "reading"] = audit.telling.overall(row.Index, effect) + (
                f" Most of these examples lack it, and its absence {'raises' if fall > 0 else 'lowers'} "
                f"{audit.telling.subject} by {fixed(abs(fall))} (adjusted)."
            )
        elif effect.evidence != "adjusted" and row.verdict in ("raises", "lowers") and row.presence < 0:
            absent[row.Index] = row.ics
    result = replace(result, summary=summary, _details=replace(details, effects=effects))
    return replace(audit, result=result, by_absence=absent)
