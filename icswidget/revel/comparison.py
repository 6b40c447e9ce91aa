"""Whether two methods really differ, and which to believe. Pure functions of the table of scores."""

from collections.abc import Collection, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from icswidget.revel.metrics import on_radar
from icswidget.support.statistics import adjust

_TEST_COLUMNS = ["metric", "method_a", "method_b", "examples", "difference", "p_value"]
_LEAST_LEAD = 0.01
_STEADY = 0.8
_LEAST_EXAMPLES = 9  # with fewer, Wilcoxon's test cannot survive a correction over five metrics


def summarise(scores: pd.DataFrame, by: Sequence[str], metrics: Sequence[str]) -> pd.DataFrame:
    groups = scores.groupby(list(by), sort=False)[list(metrics)]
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


def leaders(scores: pd.DataFrame) -> dict[str, str]:
    """For each metric, the method that is clearly ahead of all others, if there is one.

    The lead is at least 0.01; and significant in the paired test, or with few examples, twice its standard error.
    """
    metrics = [metric.key for metric in on_radar(scores)]
    many = scores["example"].nunique() >= _LEAST_EXAMPLES
    tests = paired_tests(scores, [], metrics) if many else None
    found = {}
    for metric in metrics:
        groups = scores.groupby("method", sort=False)[metric]
        means, errors = groups.mean().dropna(), groups.sem().fillna(0)
        if len(means) < 2:
            continue
        best = means.idxmax()
        leads = (means[best] - means).drop(best)
        if tests is None:
            clear = (leads > 2 * np.hypot(errors[best], errors[leads.index])).all()
        else:
            own = tests[(tests["metric"] == metric) & ((tests["method_a"] == best) | (tests["method_b"] == best))]
            clear = (own["p_adjusted"].dropna() <= 0.05).all()
        if clear and leads.min() >= _LEAST_LEAD:
            found[metric] = best
    return found


def advice(scores: pd.DataFrame, null_scores: pd.DataFrame, doubted: Collection[str]) -> str:
    """Concordance and conciseness get no vote: SHAP has the first by construction, and the second is about reading."""
    methods, lead = list(scores["method"].unique()), leaders(scores)
    voting = [metric.key for metric in on_radar(scores) if metric.has_null]
    means, nulls = (table.groupby("method")[voting].mean() for table in (scores, null_scores))
    votes = pd.Series({method: sum(lead.get(metric) == method for metric in voting) for method in methods})
    sound = votes[[m for m in methods if m not in doubted and ((means - nulls).loc[m] >= _LEAST_LEAD).any()]]
    if not len(sound):
        start = "Trust no method here: each has a warning, or does no better than its own weights shuffled."
    elif len(methods) == 1:
        start = f"{methods[0]} does better than its own weights shuffled."
    elif len(sound) == 1 or (sound == sound.max()).sum() == 1:
        start = f"Prefer {sound.idxmax()} here."
    else:
        start = "No method is clearly more trustworthy here."
    reasons = [
        f"{method} leads on {_listed([m.label.lower() for m in on_radar(scores) if lead.get(m.key) == method])}."
        for method in votes.sort_values(ascending=False, kind="stable").index
        if method in lead.values()
    ]
    if len(sound):
        reasons += [f"{m} has a warning, or is no better than chance." for m in methods if m not in sound.index]
    if means["robustness"].max() < _STEADY:
        reasons.append("Repeats disagree for every method: raise the evaluations before relying on one.")
    return " ".join([start, *reasons])


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
