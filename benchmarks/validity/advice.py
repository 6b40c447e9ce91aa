"""Whether the advice on LIME and SHAP holds: against copies of one method, and on models that ignore known features.

The models that ignore features are 60 each of random tanh networks, boosted trees and random CNNs behind a mask, with a
budget of 4 to 12 evaluations a feature. The copies are compared on tanh networks with 10 features.
"""

import itertools
import re

import numpy as np
import torch
from scipy.stats import binomtest
from sklearn.ensemble import GradientBoostingClassifier
from torch import nn

from benchmarks.report import publish, table
from icswidget import revel
from icswidget.api.revel_result import comparison_of
from icswidget.comparing.decision import Duel
from icswidget.comparing.metrics import METRICS
from icswidget.support.wording import plural
from tests import kit
from tests.revel.rivals import Misplaced, Noisy, Reseeded, copies, network, on_network

METHODS = [revel.Lime(), revel.Shap(), revel.LeverageShap(), revel.RevelLime(), revel.RevelShap()]
FEATURES, USED, MODELS = 16, 6, 60


def by_examples(counts, hit, runs):
    return {plural(n, "example"): sum(hit(n, seed) for seed in range(runs)) for n in counts}


def against_copies():
    for method in (revel.Lime(), revel.Shap()):

        def prefers_one(n, seed, method=method):
            return len(on_network(copies(method), n, seed).preferred) == 1

        yield {"method": str(method), **by_examples((1, 5, 12), prefers_one, 200)}


def against_bad_methods():
    for name, bad, sharpness in (
        ("SHAP with noise of 30% of its size", Noisy(revel.Shap(), 0.3), 1),
        ("SHAP with noise of its own size", Noisy(revel.Shap(), 1), 1),
        ("steady, on the wrong features", Misplaced(), 1),
        ("the same, with logits ten times as large", Misplaced(), 10),
    ):

        def both_copies_alone(n, seed, bad=bad, sharpness=sharpness):
            methods = {**copies(revel.Shap()), "bad": bad}
            return on_network(methods, n, seed, evaluations=120, sharpness=sharpness).preferred == ("one", "other")

        yield {"the third method": name, **by_examples((1, 9, 12), both_copies_alone, 100)}


def settled_draws():
    """Draws between LIME and SHAP on one example, run again with the repeats that the advice names."""
    settled = []
    for seed in range(100):
        if named := re.search(r"is real, repeats=(\d+)", on_network(METHODS[:2], 1, seed).advice):
            again = on_network({str(m): Reseeded(m, 1) for m in METHODS[:2]}, 1, seed, repeats=int(named[1]))
            settled.append(len(again.preferred) == 1)
    return (
        f"Of {len(settled)} draws for which the advice named a number of repeats, that number settled {sum(settled)}."
    )


def tanh_network(used, seed, n):
    rows = np.random.default_rng([seed, 1]).normal(size=(n, FEATURES))
    return network(FEATURES, seed, used=used), rows, {"fill": 0, "output": "logits"}


def boosted_trees(used, seed, n):
    rows = np.random.default_rng([seed, 1]).normal(size=(1000 + n, FEATURES))
    labels = network(FEATURES, seed, 2, used)(rows).argmax(1)
    trees = GradientBoostingClassifier(n_estimators=40, max_depth=4, random_state=0).fit(rows[n:, used], labels[n:])
    return (lambda x: trees.decision_function(x[:, used])), rows[:n], {"fill": 0, "output": "logits"}


def cnn(used, seed, n):
    """It sees its pictures through a mask that hides the other cells of a 4 x 4 grid."""
    window = torch.tensor(np.kron(np.isin(np.arange(FEATURES), used).reshape(4, 4), np.ones((4, 4)))).float()
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        net = nn.Sequential(
            nn.Conv2d(3, 8, 5, 2), nn.ReLU(), nn.Flatten(), nn.Linear(288, 16), nn.Tanh(), nn.Linear(16, 3)
        )
    pictures = 8 * kit.noise(n, seed, shape=(3, 16, 16))
    return (lambda x: 4 * net(x * window)), pictures, {"features": revel.Grid(4), "output": "logits"}


KINDS = [tanh_network, boosted_trees, cnn]


def misplaced(result, method, used):
    """The share of an explanation that falls on features which the model ignores, over examples and repeats."""
    sizes = np.array(
        [
            np.abs(result.explanation(example, method, repeat).weights[:, predicted])
            for example, predicted in result.examples["predicted"].items()
            for repeat in range(result.settings["repeats"])
        ]
    )
    return 1 - (sizes[:, used].sum(1) / sizes.sum(1)).mean()


def trial(build, seed, n, pair=None):
    """A result, and the method in it that is nearer the truth. With no `pair`, the seed picks two methods."""
    rng, pairs = np.random.default_rng([seed, 2]), list(itertools.combinations(METHODS, 2))
    used, budget = np.sort(rng.choice(FEATURES, USED, replace=False)), int(FEATURES * rng.choice([4, 6, 8, 12]))
    model, examples, options = build(used, seed, n)
    methods = pair or pairs[seed % len(pairs)]
    result = revel.evaluate(model, examples, methods, evaluations=budget, seed=seed, progress=False, **options)
    return result, min(map(str, methods), key=lambda label: misplaced(result, label, used))


def advised(trials):
    """For each trial in which the advice names one method, whether that is the nearer."""
    return [result.preferred == (nearer,) for result, nearer in trials if len(result.preferred) == 1]


def led(trials, metric):
    """For each trial in which a method leads clearly on this metric, whether that is the nearer."""
    duels = [
        Duel(
            {
                metric: comparison_of(result).measurements.estimate(
                    metric, nearer, *set(result.summary.index) - {nearer}
                )
            },
            0.02,
        )
        for result, nearer in trials
    ]
    return [duel.won for duel in duels if duel.votes]


def share(hits):
    return f"{sum(hits)} of {len(hits)}"


def against_truth():
    rows, nearer = [], []
    for (pairs, pair), n in itertools.product({"LIME and SHAP": METHODS[:2], "any two": None}.items(), (1, 10)):
        trials = [trial(build, seed, n, pair) for build in KINDS for seed in range(MODELS)]
        low, high = binomtest(sum(hits := advised(trials)), len(hits)).proportion_ci()
        alone = {metric.label.lower(): share(led(trials, metric)) for metric in METRICS if metric.has_null}
        advice = f"**{share(hits)}** ({low:.0%} to {high:.0%})"
        rows.append({"methods": pairs, "examples": n, "the advice": advice, **alone})
        nearer += [label == "SHAP" for _, label in trials if pair]
    return f"{table(rows)}\n\nOf LIME and SHAP, SHAP was the nearer in {share(nearer)} comparisons."


def main():
    publish("validity.md", "advice-truth", against_truth())
    publish("validity.md", "advice-copies", table(list(against_copies())))
    publish("validity.md", "advice-bad", table(list(against_bad_methods())))
    publish("validity.md", "advice-draws", settled_draws())
