"""The means of the scores, and whether two methods differ over the examples."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from icswidget.support.statistics import adjust

_TEST_COLUMNS = ["metric", "method_a", "method_b", "examples", "difference", "p_value"]


def summarise(scores: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    groups = scores.groupby("method", sort=False)[list(metrics)]
    missing = groups.count().rsub(groups.size(), axis=0)
    return pd.concat([groups.mean(), groups.std().add_suffix("_std"), missing.add_suffix("_missing")], axis=1)


def paired_tests(scores: pd.DataFrame, settings: Sequence[str], metrics: Sequence[str]) -> pd.DataFrame:
    """Wilcoxon's signed-rank test on each example's mean over its repeats, with Holm's correction over all rows."""
    from scipy.stats import wilcoxon

    rows = []
    for setting, part in scores.groupby(list(settings), sort=False) if settings else [((), scores)]:
        means = part.groupby(["method", "example"])[list(metrics)].mean()
        for a, b in combinations(part["method"].unique(), 2):
            for metric in metrics:
                gaps = (means.loc[a, metric] - means.loc[b, metric]).dropna().round(12)
                p = np.nan if len(gaps) < 2 else wilcoxon(gaps).pvalue if gaps.any() else 1.0
                rows.append([*setting, metric, a, b, len(gaps), gaps.mean(), p])
    tests = pd.DataFrame(rows, columns=[*settings, *_TEST_COLUMNS]).assign(p_adjusted=np.nan)
    tested = tests["p_value"].notna()
    tests.loc[tested, "p_adjusted"] = adjust(tests.loc[tested, "p_value"].to_numpy(), "holm")
    return tests
