"""What an audit keeps of each class. All of its tables and sentences follow from these."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from icswidget.concepts.agreement import with_effects
from icswidget.concepts.discovery.finding import Finding
from icswidget.concepts.result import ConceptResult, details_of
from icswidget.concepts.tally import verdicts
from icswidget.effects.effect import Effect
from icswidget.effects.sentences import Telling
from icswidget.support.statistics import Array, adjust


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


class Cell(NamedTuple):
    """One concept in one class of one model."""

    audit: "ClassAudit"
    place: int  # among the class's concepts
    name: str
    effect: Effect
    finding: Finding | None
    trial: Trial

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

    @cached_property
    def telling(self) -> Telling:
        return Telling.of(self.result.settings)

    @cached_property
    def predicted(self) -> Array:
        return self.result.examples["predicted"].sort_index().to_numpy()

    @property
    def right(self) -> Array:
        return self.predicted == self.target

    @property
    def by_absence(self) -> dict[str, float]:
        """The ICS of each concept that moves the class beyond chance because its examples lack it.

        It is left out if the concept's effect says otherwise: what raises a class cannot also raise it by being absent.
        """
        summary = self.result.summary
        absent = summary["ics"][summary["verdict"].isin(["raises", "lowers"]) & (summary["presence"] < 0)]
        against = [cell.name for cell in self.cells if cell.clear and cell.effect.value * absent.get(cell.name, 0) > 0]
        return absent.drop(against).to_dict()

    @property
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
    has: Array  # over the examples of `target`, and NaN for those that were not looked at


def corrected_over_all(audits: Sequence[ClassAudit], alpha: float, correction: str) -> list[ClassAudit]:
    """With the p-values of effects, and those of ICS, corrected over every cell of every class and model."""
    summaries = [audit.result.summary.loc[audit.result.draws.index] for audit in audits]
    ends = np.cumsum([len(summary) for summary in summaries])[:-1]
    of_effects = adjust(np.array([trial.p for audit in audits for trial in audit.trials]), correction)
    of_ics = adjust(np.concatenate([summary["p_value"] for summary in summaries]), correction)
    done = []
    for audit, summary, ours, theirs in zip(
        audits, summaries, np.split(of_effects, ends), np.split(of_ics, ends), strict=True
    ):
        result, details = audit.result, details_of(audit.result)
        effects = [replace(effect, p=float(p)) for effect, p in zip(details.effects, ours, strict=True)]
        verdict = verdicts(summary["ics"].to_numpy(), theirs, summary["encoded_p_adjusted"].to_numpy(), alpha)
        summary = with_effects(
            summary.assign(p_adjusted=theirs, verdict=verdict), effects, result.settings, details.findings
        )
        done.append(replace(audit, result=replace(result, summary=summary, _details=replace(details, effects=effects))))
    return done
