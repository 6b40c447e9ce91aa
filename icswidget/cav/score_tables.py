"""Sum the scores as they stream by, and make the tables and tests of them. Nothing here runs a model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from icswidget.cav.directions import Directions, Draws, Untested, map_draws
from icswidget.effects.effect import SIGNIFICANT, Outputs, Verdict
from icswidget.support.spool import Rows
from icswidget.support.statistics import Array, adjust, central_95, staged_p

_OUTPUTS = ["predicted", "probability", "log_odds"]
PER_EXAMPLE = [*_OUTPUTS, "baseline_probability", "integration_error", "coverage", "unevenness"]
BASELINE_COLUMNS = ["baseline_probability", "integration_error", "coverage"]  # those that a result shows
_TESTED = ["ics", "ics_low", "ics_high", "null_low", "null_high", "p_value"]
# `likelihood` is the log likelihood ratio of having the concept, and `slope` that of the log-odds along its CAV.
_SCORED = [*_TESTED, "presence", "sensitivity", "cs", "strength", "likelihood", "slope"]
LOCAL = [*_SCORED, "shift_ics", "shift_error"]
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
    shift_ics: Array  # (concepts, 1 + resamples): see `write_shifts`; summed over the examples
    sketch: Array  # of the examples' summed features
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
        shift_ics = np.full((concepts, 1 + cavs.real), np.nan)
        return ScoreAccumulator(examples, local, sums, shift_ics, np.zeros(()), identities)

    def write(self, concept: int, scores: Array, sums: Draws[list[Array]]) -> None:
        self.local[:, concept, : len(_SCORED)] = scores
        for whole, part in zip(self.sums, sums, strict=True):
            whole[concept, :, : len(part[0])] = part

    def write_baseline(self, columns: Array) -> None:
        self.examples[:, len(_OUTPUTS) :] = columns.T

    def write_shifts(self, concept: int, shift_ics: Array) -> None:
        """Take presence times the sensitivity to the concept's shift, as (examples, 1 + resamples of the items).

        The shift is the items' mean activation less the negatives'. A fitted CAV is always a little off, and leans on
        features that matter, by an amount that no resample shows. The shift is off only by chance, which resamples do.
        """
        self.local[:, concept, len(_SCORED) :] = np.column_stack(_with_error(shift_ics))
        self.shift_ics[concept] = shift_ics.sum(0)

    def is_finite(self, scored: Sequence[bool]) -> Array:
        """Tell for each example whether all its scores for these concepts are finite."""
        return np.asarray(np.isfinite(self.local[:, scored, : len(_SCORED)]).all((1, 2)))

    @staticmethod
    def join(parts: Iterable["ScoreAccumulator"]) -> "ScoreAccumulator":
        """Join batches. No part's sums are kept, so memory grows with the examples only by their own rows."""
        examples, local, identities = Rows(), Rows(), Rows()
        sums = Draws(np.zeros(()), np.zeros(()))
        shift_ics = sketch = np.zeros(())
        whole_model = searched = False
        for part in parts:
            examples.add(part.examples)
            local.add(part.local)
            identities.add(part.identities)
            sums = map_draws(np.add, sums, part.sums)
            shift_ics = shift_ics + part.shift_ics
            sketch = sketch + part.sketch
            whole_model |= part.whole_model
            searched |= part.searched
        return ScoreAccumulator(
            examples.array, local.array, sums, shift_ics, sketch, identities.array, whole_model, searched
        )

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


def _with_error(draws: Array) -> tuple[Array, Array]:
    """Split (..., 1 + resamples) into the value for all the items, and its standard error."""
    return draws[..., 0], np.sqrt(np.square(draws[..., 1:] - draws[..., :1]).mean(-1))


class Support(NamedTuple):
    """Whether the interval over resampled items leaves out 0, on the side of the ICS."""

    overall: Array  # (concepts,)
    local: Array  # (examples, concepts)

    @classmethod
    def of(cls, totals: ScoreAccumulator, directions: Sequence[Directions | Untested], alpha: float) -> "Support":
        """Directions from a file may have no shifts to resample, and then nothing speaks against them."""
        fewest = np.array([own.probes.fewest if own and own.probes else 2 for own in directions])
        freedom = np.minimum(totals.shift_ics.shape[1] - 1, fewest - 1)
        reach = stdtrit(freedom, 1 - alpha / 2) * np.sqrt(fewest / (fewest - 1))  # resamples vary a little too little

        def agrees(ics: Array, value: Array, error: Array) -> Array:
            return np.isnan(value) | (np.sign(ics) * value > reach * error)

        overall = agrees(totals.class_scores()[0].real.mean(1), *_with_error(totals.shift_ics))
        return cls(overall, agrees(*map(totals.column, ("ics", "shift_ics", "shift_error"))))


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


def withheld(verdict: pd.Series, is_supported: Array) -> pd.Series:
    """Take back the verdicts that beat their null, and that nothing else bears out."""
    return verdict.mask(verdict.isin(SIGNIFICANT) & ~is_supported, Verdict.WITHIN_NULL.value)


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
