"""Sum the scores as they stream by, and make the tables and tests of them. Nothing here runs a model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

from icswidget.cav.directions import Directions, Draws, Untested, map_draws
from icswidget.effects.effect import Outputs, Verdict
from icswidget.support.spool import Rows
from icswidget.support.statistics import Array, adjust, central_95, staged_p

_OUTPUTS = ["predicted", "probability", "log_odds"]
PER_EXAMPLE = [*_OUTPUTS, "baseline_probability", "integration_error", "coverage", "unevenness"]
BASELINE_COLUMNS = ["baseline_probability", "integration_error", "coverage"]  # those that a result shows
_TESTED = ["ics", "ics_low", "ics_high", "null_low", "null_high", "p_value"]
_SCORED = [*_TESTED, "presence", "sensitivity", "cs", "strength", "likelihood"]
# `likelihood` is the log likelihood ratio of having the concept. The falls are those when its shift is taken out.
LOCAL = [*_SCORED, "fall", "odds_fall"]
_SCORE = [*_TESTED, "p_adjusted", "presence", "sensitivity"]
LOCAL_COLUMNS = [*_SCORE, "cs", "verdict"]
SUMMARY_COLUMNS = [*_SCORE, "tcav", "tcav_p", "auc", "encoded_p", "encoded_p_adjusted", "verdict"]


@dataclass(frozen=True)
class ScoreAccumulator:
    """The scores of some examples, and their sums.

    What does not apply to a concept is NaN: all of its scores if it has no directions, and nulls that it lacks.
    """

    examples: Array  # (examples, PER_EXAMPLE)
    local: Array  # (examples, concepts, LOCAL)
    sums: Draws[Array]  # (concepts, 3, CAVs): over the examples, of ICS, of CS, and of CS > 0
    falls: Array  # (concepts, resamples): the sum of the examples' unadjusted effects
    identities: Array
    whole_model: bool = False  # the whole model ran at each step
    searched: bool = False  # max_entropy had no exact answer

    @staticmethod
    def blank(outputs: Array, identities: Array, concepts: int, cavs: Draws[int]) -> "ScoreAccumulator":
        """Make one for a batch, to be written into."""
        examples = np.full((len(outputs), len(PER_EXAMPLE)), np.nan)
        examples[:, : len(_OUTPUTS)] = outputs
        local = np.full((len(outputs), concepts, len(LOCAL)), np.nan)
        sums = map_draws(lambda count: np.full((concepts, 3, count), np.nan), cavs)
        falls = np.full((concepts, cavs.real), np.nan)
        return ScoreAccumulator(examples, local, sums, falls, identities)

    def write(self, concept: int, scores: Array, sums: Draws[list[Array]]) -> None:
        self.local[:, concept, : len(_SCORED)] = scores
        for whole, part in zip(self.sums, sums, strict=True):
            whole[concept, :, : len(part[0])] = part

    def write_baseline(self, columns: Array) -> None:
        self.examples[:, len(_OUTPUTS) :] = columns.T

    def write_falls(self, concept: int, falls: Array, odds_falls: Array) -> None:
        """`falls` is (examples, 1 + resamples)."""
        self.local[:, concept, len(_SCORED) :] = np.column_stack([falls[:, 0], odds_falls])
        self.falls[concept] = expit(self.column("likelihood")[:, concept]) @ falls[:, 1:]

    def is_finite(self, scored: Sequence[bool]) -> Array:
        """Tell for each example whether all its scores for these concepts are finite."""
        return np.asarray(np.isfinite(self.local[:, scored, : len(_SCORED)]).all((1, 2)))

    @staticmethod
    def join(parts: Iterable["ScoreAccumulator"]) -> "ScoreAccumulator":
        """Join batches. No part's sums are kept, so memory grows with the examples only by their own rows."""
        examples, local, identities = Rows(), Rows(), Rows()
        sums = Draws(np.zeros(()), np.zeros(()))
        falls = np.zeros(())
        whole_model = searched = False
        for part in parts:
            examples.add(part.examples)
            local.add(part.local)
            identities.add(part.identities)
            sums = map_draws(np.add, sums, part.sums)
            falls = falls + part.falls
            whole_model |= part.whole_model
            searched |= part.searched
        return ScoreAccumulator(examples.array, local.array, sums, falls, identities.array, whole_model, searched)

    def reordered(self, order: Array) -> "ScoreAccumulator":
        return replace(self, examples=self.examples[order], local=self.local[order], identities=self.identities[order])

    @cached_property
    def hex_identities(self) -> list[str]:
        return [identity.ljust(16, b"\0").hex() for identity in self.identities]

    @property
    def outputs(self) -> Outputs:
        predicted = self.per_example("predicted").astype(int)
        return Outputs(self.per_example("probability"), self.per_example("log_odds"), predicted)

    def per_example(self, name: str) -> Array:
        return self.examples[:, PER_EXAMPLE.index(name)]

    def class_scores(self) -> list[Draws[Array]]:
        """Give the mean ICS, the mean CS and the TCAV score over all examples, each as (concepts, CAVs)."""
        n = len(self.examples)
        return [Draws(self.sums.real[:, score] / n, self.sums.null[:, score] / n) for score in range(3)]

    def column(self, name: str) -> Array:
        return self.local[..., LOCAL.index(name)]


def against_null(draws: Draws[Array], first_nulls: int) -> list[Array]:
    """Give the score, its interval, that of the first nulls, and the p-value of its size, from (..., CAVs)."""
    score = draws.real.mean(-1)
    bounds = [bound for part in (draws.real, draws.null[..., :first_nulls]) for bound in central_95(part)]
    return [score, *bounds, staged_p(np.abs(score), np.abs(draws.null), first_nulls)]


def local_statistics(ics: Draws[Array], first_nulls: int, *of_real_cavs: Array) -> Array:
    """Reduce arrays of (examples, CAVs) to (examples, scores)."""
    return np.column_stack([*against_null(ics, first_nulls), *(values.mean(1) for values in of_real_cavs)])


def encoded_p(directions: Directions | Untested, first_nulls: int) -> float:
    """Test a concept's AUC. Without probes the p-value is NaN, unless it is known that no layer can encode it."""
    if isinstance(directions, Untested):
        return 1.0 if directions.unseen else np.nan
    return float(staged_p(directions.auc.real.mean(), directions.auc.null, first_nulls))


def verdicts(score: Array, p: Array, encoded_p: Array, alpha: float) -> Array:
    cases = {
        Verdict.NOT_ENCODED: encoded_p > alpha,
        Verdict.NOT_TESTED: np.isnan(score),
        Verdict.WITHIN_NULL: p > alpha,
        Verdict.RAISES: score > 0,
    }
    return np.select(list(cases.values()), [verdict.value for verdict in cases], Verdict.LOWERS.value)


def tcav_verdict(score: float, p: float, of_ics: str, alpha: float) -> Verdict:
    """Judge a TCAV score. A concept whose ICS cannot be judged has no TCAV verdict either."""
    if of_ics in (Verdict.NOT_ENCODED, Verdict.NOT_TESTED):
        return Verdict(of_ics)
    if p > alpha:
        return Verdict.WITHIN_NULL
    return Verdict.RAISES if score > 0.5 else Verdict.LOWERS


def corrected(summary: pd.DataFrame, alpha: float, correction: str) -> pd.DataFrame:
    """Correct a summary's p-values across all of its rows, and add the verdicts that follow."""
    p, encoded = (adjust(summary[name].to_numpy(), correction) for name in ("p_value", "encoded_p"))
    verdict = verdicts(summary["ics"].to_numpy(), p, encoded, alpha)
    return summary.assign(p_adjusted=p, encoded_p_adjusted=encoded, verdict=verdict)[SUMMARY_COLUMNS]


def summary_table(
    totals: ScoreAccumulator,
    names: Sequence[str],
    auc: Array,
    encoded: Array,
    first_nulls: int,
    alpha: float,
    correction: str,
) -> pd.DataFrame:
    """Make the table by concept. `auc` and `encoded` are each concept's mean AUC and its p-value."""
    ics, cs, positive = totals.class_scores()
    columns = {
        **dict(zip(_TESTED, against_null(ics, first_nulls), strict=True)),
        "presence": totals.column("presence").mean(0),
        "sensitivity": totals.column("sensitivity").mean(0),
        "tcav": positive.real.mean(1),
        "tcav_p": against_null(cs, first_nulls)[-1],
        "auc": auc,
        "encoded_p": encoded,
    }
    return corrected(pd.DataFrame(columns, index=pd.Index(names, name="concept")), alpha, correction)


def local_table(totals: ScoreAccumulator, summary: pd.DataFrame, alpha: float, correction: str) -> pd.DataFrame:
    """Make the table by example and concept. Each example's p-values are corrected across the concepts."""
    index = pd.MultiIndex.from_product([range(len(totals.examples)), summary.index], names=["example", "concept"])
    p = adjust(totals.column("p_value"), correction)
    verdict = verdicts(totals.column("ics"), p, summary["encoded_p_adjusted"].to_numpy(), alpha)
    table = pd.DataFrame(totals.local.reshape(len(index), -1), index=index, columns=LOCAL)
    return table.assign(p_adjusted=p.ravel(), verdict=verdict.ravel())[LOCAL_COLUMNS]


def untested_tables(names: Sequence[str], examples: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Make the table by concept, and that by example and concept, for concepts that have no ICS."""
    concepts = pd.Index(names, name="concept")
    cells = pd.MultiIndex.from_product([range(examples), concepts], names=["example", "concept"])
    summary = pd.DataFrame(np.nan, concepts, SUMMARY_COLUMNS).assign(verdict=Verdict.NOT_TESTED.value)
    local = pd.DataFrame(np.nan, cells, LOCAL_COLUMNS).assign(verdict=Verdict.NOT_TESTED.value)
    return summary, local
