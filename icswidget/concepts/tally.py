"""Scores reduced as they stream by, and the tables and tests made of them. Pure functions of arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from icswidget.concepts.directions import Draws, each
from icswidget.support.statistics import Array, adjust, permutation_p

PER_EXAMPLE = ["predicted", "probability", "baseline_probability", "integration_error", "coverage", "unevenness"]
LOCAL = ["ics", "ics_low", "ics_high", "null_low", "null_high", "p_value", "presence", "sensitivity", "cs", "strength"]
_SCORE = ["ics", "ics_low", "ics_high", "null_low", "null_high", "p_value", "p_adjusted", "presence", "sensitivity"]
LOCAL_COLUMNS = [*_SCORE, "cs", "verdict"]
SUMMARY_COLUMNS = [*_SCORE, "tcav", "tcav_p", "auc", "encoded_p", "encoded_p_adjusted", "verdict"]


@dataclass(frozen=True)
class Tally:
    examples: Array  # (examples, PER_EXAMPLE)
    local: Array  # (examples, concepts, LOCAL)
    sums: Draws[Array]  # (concepts, 3, CAVs): over the examples, of ICS, of CS, and of CS > 0
    identities: Array
    whole_model: bool  # the whole model ran at each step
    searched: bool  # max_entropy had no exact answer

    @staticmethod
    def join(parts: Iterable["Tally"]) -> "Tally":
        """Keeps no part's sums, so memory grows with the examples only by their own rows."""
        examples, local, identities, whole_model, searched = [], [], [], False, False
        sums = Draws(np.zeros(()), np.zeros(()))
        for part in parts:
            examples.append(part.examples)
            local.append(part.local)
            identities.append(part.identities)
            sums = each(np.add, sums, part.sums)
            whole_model, searched = whole_model or part.whole_model, searched or part.searched
        return Tally(
            np.concatenate(examples), np.concatenate(local), sums, np.concatenate(identities), whole_model, searched
        )

    def reordered(self, order: Array) -> "Tally":
        return replace(self, examples=self.examples[order], local=self.local[order], identities=self.identities[order])

    def per_example(self, name: str) -> Array:
        return self.examples[:, PER_EXAMPLE.index(name)]

    def class_scores(self) -> list[Draws[Array]]:
        """Over all examples, as (concepts, CAVs): the mean ICS, the mean CS, and the TCAV score."""
        return [
            Draws(self.sums.real[:, i] / len(self.examples), self.sums.null[:, i] / len(self.examples))
            for i in range(3)
        ]

    def column(self, name: str) -> Array:
        return self.local[..., LOCAL.index(name)]


def against_null(draws: Draws[Array]) -> list[Array]:
    """For (..., CAVs): the score, its interval, the null's interval and the p-value of the score's size."""
    score = draws.real.mean(-1)
    bounds = [bound for part in draws for bound in np.percentile(part, [2.5, 97.5], axis=-1)]
    return [score, *bounds, permutation_p(np.abs(score), np.abs(draws.null))]


def local_statistics(ics: Draws[Array], *of_real_cavs: Array) -> Array:
    """(examples, LOCAL) from arrays of (examples, CAVs)."""
    return np.column_stack([*against_null(ics), *(values.mean(1) for values in of_real_cavs)])


def verdicts(score: Array, p: Array, encoded_p: Array, alpha: float) -> Array:
    moved = np.where(p > alpha, "within_null", np.where(score > 0, "raises", "lowers"))
    return np.where(encoded_p > alpha, "not_encoded", moved)


def corrected(summary: pd.DataFrame, alpha: float, correction: str) -> pd.DataFrame:
    """The summary with its p-values corrected across all of its rows, and the verdicts that follow."""
    p, encoded = adjust(summary["p_value"].to_numpy(), correction), summary["encoded_p"].to_numpy(copy=True)
    probed = ~np.isnan(encoded)  # only a concept with probes can be tested for being encoded
    encoded[probed] = adjust(encoded[probed], correction)
    verdict = verdicts(summary["ics"].to_numpy(), p, encoded, alpha)
    return summary.assign(p_adjusted=p, encoded_p_adjusted=encoded, verdict=verdict)[SUMMARY_COLUMNS]


def summary_table(tally: Tally, names: Sequence[str], auc: Draws[Array], alpha: float, correction: str) -> pd.DataFrame:
    ics, cs, positive = tally.class_scores()
    mean_auc = auc.real.mean(1)
    columns = {
        **dict(zip(LOCAL, against_null(ics), strict=False)),
        "presence": tally.column("presence").mean(0),
        "sensitivity": tally.column("sensitivity").mean(0),
        "tcav": positive.real.mean(1),
        "tcav_p": against_null(cs)[-1],
        "auc": mean_auc,
        "encoded_p": permutation_p(mean_auc, auc.null),
    }
    return corrected(pd.DataFrame(columns, index=pd.Index(names, name="concept")), alpha, correction)


def local_table(tally: Tally, summary: pd.DataFrame, alpha: float, correction: str) -> pd.DataFrame:
    """Each example's p-values are corrected across the concepts."""
    index = pd.MultiIndex.from_product([range(len(tally.examples)), summary.index], names=["example", "concept"])
    p = adjust(tally.column("p_value"), correction)
    verdict = verdicts(tally.column("ics"), p, summary["encoded_p_adjusted"].to_numpy(), alpha)
    table = pd.DataFrame(tally.local.reshape(len(index), -1), index=index, columns=LOCAL)
    return table.assign(p_adjusted=p.ravel(), verdict=verdict.ravel())[LOCAL_COLUMNS]
