"""Scores reduced as they stream by, and the tables and tests made of them. Pure functions of arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from icswidget.support.statistics import Array, adjust, permutation_p

FACTS = ["predicted", "probability", "baseline_probability", "integration_error", "coverage", "unevenness"]
LOCAL = ["ics", "ics_low", "ics_high", "null_low", "null_high", "p_value", "presence", "sensitivity", "cs", "strength"]
_SCORE = ["ics", "ics_low", "ics_high", "null_low", "null_high", "p_value", "p_adjusted", "presence", "sensitivity"]
LOCAL_COLUMNS = [*_SCORE, "cs", "verdict"]
SUMMARY_COLUMNS = [*_SCORE, "tcav", "tcav_p", "auc", "encoded_p", "encoded_p_adjusted", "verdict"]


@dataclass(frozen=True)
class Tally:
    facts: Array  # (examples, FACTS)
    local: Array  # (examples, concepts, LOCAL)
    sums: Array  # (concepts, 3, CAVs): over the examples, of ICS, of CS, and of CS > 0
    identities: Array
    whole: bool  # the whole model ran at each step
    searched: bool  # max_entropy had no exact answer

    @staticmethod
    def join(parts: Iterable["Tally"]) -> "Tally":
        """Keeps no part's sums, so memory grows with the examples only by their own rows."""
        facts, local, identities, sums, whole, searched = [], [], [], np.zeros(()), False, False
        for part in parts:
            facts.append(part.facts)
            local.append(part.local)
            identities.append(part.identities)
            sums, whole, searched = sums + part.sums, whole or part.whole, searched or part.searched
        return Tally(np.concatenate(facts), np.concatenate(local), sums, np.concatenate(identities), whole, searched)

    def reordered(self, order: Array) -> "Tally":
        return replace(self, facts=self.facts[order], local=self.local[order], identities=self.identities[order])

    def fact(self, name: str) -> Array:
        return self.facts[:, FACTS.index(name)]

    def column(self, name: str) -> Array:
        return self.local[..., LOCAL.index(name)]


def against_null(real: int, draws: Array) -> list[Array]:
    """For (..., CAVs): the score, its interval, the null's interval and the p-value of the score's size."""
    score, null = draws[..., :real].mean(-1), draws[..., real:]
    bounds = [bound for part in (draws[..., :real], null) for bound in np.percentile(part, [2.5, 97.5], axis=-1)]
    return [score, *bounds, permutation_p(np.abs(score), np.abs(null))]


def local_statistics(real: int, ics: Array, *others: Array) -> Array:
    """(examples, LOCAL) from arrays of (examples, CAVs)."""
    return np.column_stack([*against_null(real, ics), *(values[:, :real].mean(1) for values in others)])


def verdicts(score: Array, p: Array, encoded_p: Array, alpha: float) -> Array:
    moved = np.where(p > alpha, "within_null", np.where(score > 0, "raises", "lowers"))
    return np.where(encoded_p > alpha, "not_encoded", moved)


def corrected(summary: pd.DataFrame, alpha: float, correction: str) -> pd.DataFrame:
    """The summary with its p-values corrected across all of its rows, and the verdicts that follow."""
    p, encoded = (adjust(summary[name].to_numpy(), correction) for name in ("p_value", "encoded_p"))
    verdict = verdicts(summary["ics"].to_numpy(), p, encoded, alpha)
    return summary.assign(p_adjusted=p, encoded_p_adjusted=encoded, verdict=verdict)[SUMMARY_COLUMNS]


def summary_table(
    tally: Tally, names: Sequence[str], real: int, auc: Array, alpha: float, correction: str
) -> pd.DataFrame:
    ics, cs, positive = np.moveaxis(tally.sums, 1, 0) / len(tally.facts)
    mean_auc = auc[:, :real].mean(1)
    columns = {
        **dict(zip(LOCAL, against_null(real, ics), strict=False)),
        "presence": tally.column("presence").mean(0),
        "sensitivity": tally.column("sensitivity").mean(0),
        "tcav": positive[:, :real].mean(1),
        "tcav_p": against_null(real, cs)[-1],
        "auc": mean_auc,
        "encoded_p": permutation_p(mean_auc, auc[:, real:]),
    }
    return corrected(pd.DataFrame(columns, index=pd.Index(names, name="concept")), alpha, correction)


def local_table(tally: Tally, summary: pd.DataFrame, alpha: float, correction: str) -> pd.DataFrame:
    """Each example's p-values are corrected across the concepts."""
    index = pd.MultiIndex.from_product([range(len(tally.facts)), summary.index], names=["example", "concept"])
    p = adjust(tally.column("p_value"), correction)
    verdict = verdicts(tally.column("ics"), p, summary["encoded_p_adjusted"].to_numpy(), alpha)
    table = pd.DataFrame(tally.local.reshape(len(index), -1), index=index, columns=LOCAL)
    return table.assign(p_adjusted=p.ravel(), verdict=verdict.ravel())[LOCAL_COLUMNS]
