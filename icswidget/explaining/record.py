"""The record of one class's concepts, which `explain`, `discover` and each class of an audit give."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal, NotRequired

import numpy as np
import pandas as pd

from icswidget.cav.options import FittingSettings
from icswidget.cav.record import CavScores
from icswidget.cav.score_tables import corrected, withheld
from icswidget.data.display import Preview
from icswidget.discovery.regions import RegionsByConcept
from icswidget.effects.effect import Effect, EffectRow, EffectRules, Evidence
from icswidget.effects.result import Result
from icswidget.support.records import Index
from icswidget.support.statistics import Array


class ConceptSettings(FittingSettings):
    target: Index
    target_name: str
    versus: Index | None
    versus_name: str | None
    quantity: str
    layer: str
    baseline: str
    steps: int | str
    alpha: float
    correction: str
    output: str
    output_note: str
    model: str
    runtime: str
    runtime_note: str
    precision: NotRequired[str]  # files before format 10 do not say
    versions: dict[str, str]


class ConceptRecord(Result, frozen=True, dict=True):
    settings: ConceptSettings
    rules: EffectRules
    class_names: Sequence[str]
    previews: Sequence[Preview]  # of the examples
    summary: pd.DataFrame
    local: pd.DataFrame
    examples: pd.DataFrame
    cav_scores: CavScores | None  # of the concepts that have items or annotations, if there are any
    # These have an entry for each concept.
    rows: Sequence[EffectRow]
    regions: RegionsByConcept
    no_ics: Sequence[str | None]  # the cause, for a concept that has none
    unsupported: Sequence[str] = ()  # the concepts whose ICS gets no verdict, whatever its p-value

    @property
    def names(self) -> list[str]:
        return [row.name for row in self.rows]

    @property
    def effects(self) -> list[Effect]:
        return [row.effect for row in self.rows]

    @cached_property
    def scores(self) -> CavScores:
        """The scores with a row for every concept, so that all can be read by one position."""
        scores = self.cav_scores
        if scores is None:
            cavs = self.settings["bootstraps"]
            scores = CavScores.of_none(len(self.examples), cavs, cavs * self.settings["permutations"])
        return scores.spread_over(self.names)

    def strength(self, concept: int) -> Array:
        """Give how much of the concept at this position each example has."""
        regions = self.regions[concept]
        return regions.strength if regions else self.scores.strength[concept]

    @property
    def leading_score(self) -> Literal["effect", "ics"]:
        """What to show first. Mere bounds lead only where no ICS is large enough to mean anything."""
        evidence = {effect.evidence for effect in self.effects}
        largest = self.summary["ics"].abs().max()
        if evidence & {Evidence.MEASURED, Evidence.ADJUSTED} or np.isnan(largest):
            return "effect"
        return "effect" if Evidence.UNADJUSTED in evidence and self.rules.is_negligible(largest) else "ics"

    def with_ics(self, summary: pd.DataFrame) -> "ConceptRecord":
        """Put in a summary whose p-values were corrected anew. An ICS that lacks support still gets no verdict."""
        verdict = withheld(summary["verdict"], ~summary.index.isin(self.unsupported))
        return self.replace(summary=summary.assign(verdict=verdict))

    def with_effects(self, effects: Sequence[Effect]) -> "ConceptRecord":
        """Put in the same effects with other verdicts."""
        return self.replace(rows=[row.replace(effect=effect) for row, effect in zip(self.rows, effects, strict=True)])


def corrected_over_layers(records: Mapping[str, ConceptRecord]) -> dict[str, ConceptRecord]:
    """Correct the p-values of the ICS over all the layers together. The summaries lose any sentences."""
    rules = next(iter(records.values())).rules
    table = pd.concat({layer: record.summary.loc[record.names] for layer, record in records.items()}, names=["layer"])
    scores = corrected(table, rules.alpha, rules.correction)
    table = scores.join(table[EFFECT_COLUMNS])
    return {layer: record.with_ics(table.loc[layer]) for layer, record in records.items()}


EFFECT_COLUMNS = ["effect", "effect_low", "effect_high", "evidence"]
