"""The REVEL paper's findings, on held-out handwritten digits and a small CNN."""

import torch
from scipy.stats import wilcoxon
from sklearn.datasets import load_digits
from torch import nn

from benchmarks.report import DOCS, publish, table
from icswidget import revel
from icswidget.datasets.training import train

LIME, SHAP, LOCAL = "RevelLime(4)", "RevelShap", "RevelShap(local)"
METHODS = [revel.RevelLime(4), revel.RevelShap(), revel.RevelShap(local=True)]
FEATURES = {
    "local_concordance": "rises",
    "local_fidelity": "rises",
    "conciseness": "rises",
    "prescriptivity": "falls",
    "robustness": "falls",
}
EVALUATIONS = {
    "robustness": "rises",
    "local_fidelity": "rises",
    "local_concordance": "holds",
    "prescriptivity": "holds",
}
SIGMA = {"local_concordance": "0.99 to 0.92", "local_fidelity": "0.99 to 0.93", "robustness": "0.98 to 0.92"}


def digits(examples):
    data = load_digits()
    x = nn.functional.interpolate(
        torch.tensor(data.images, dtype=torch.float32)[:, None] / 16, size=24, mode="bilinear"
    )
    y = torch.tensor(data.target)

    def build():
        return nn.Sequential(
            nn.Conv2d(1, 16, 4, 2, 1),
            nn.ReLU(),
            nn.Conv2d(16, 32, 4, 2, 1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * 36, 10),
        )

    model = train(build, x[:1400], y[:1400], 8, 5e-3, 0)
    return model, x[1400 : 1400 + examples], float((model(x[1400:]).argmax(1) == y[1400:]).float().mean())


def judge(varied, metric, claim, before, after, how="mean", paper=""):
    """Paired over the examples: a rise or fall must have p <= 0.05, and what holds must move by under 0.02."""
    a, b = (rows.groupby("example")[metric].agg(how) for rows in (before, after))
    gaps = (b - a).dropna()
    p = wilcoxon(gaps).pvalue if gaps.any() else 1.0
    met = abs(gaps.mean()) < 0.02 if claim == "holds" else p <= 0.05 and (gaps.mean() > 0) == (claim == "rises")
    return {
        "varied": varied,
        "the paper finds": f"{metric.removeprefix('local_')}{' spread' * (how == 'std')} {claim} {paper}".strip(),
        "here": f"{a[gaps.index].mean():.4f} to {b[gaps.index].mean():.4f}",
        "p": f"{p:.1g}",
        "reproduced": "yes" if met else "**no**",
    }


def findings(model, examples, repeats=5):
    options = {"fill": "mean", "repeats": repeats, "progress": False}  # the paper's fill
    by_features = revel.sweep(
        model, examples, METHODS[:1], features=[revel.Grid(n) for n in (3, 4, 6, 8, 12)], evaluations=[800], **options
    )
    by_budget = revel.sweep(
        model, examples, METHODS, features=[revel.Grid(8)], evaluations=[100, 200, 400, 800], **options
    )
    by_sigma = revel.sweep(
        model, examples, features=[revel.Grid(8)], evaluations=[800], sigma=[2, 4, 8, 20], **options
    ).scores
    few, many = (by_features.scores.query("features == @grid", local_dict={"grid": f"Grid({n})"}) for n in (3, 12))
    rows = [judge("9 to 144 features", metric, claim, few, many) for metric, claim in FEATURES.items()]
    low, high = (by_budget.scores.query(f"method == '{LIME}' and evaluations == {n}") for n in (100, 800))
    rows += [judge("100 to 800 evaluations", metric, claim, low, high) for metric, claim in EVALUATIONS.items()]
    rows.append(judge("100 to 800 evaluations", "conciseness", "falls", low, high, how="std"))
    narrow, wide = (by_sigma[by_sigma.sigma == sigma] for sigma in (2, 20))
    rows += [
        judge("sigma 2 to 20", metric, "falls", narrow, wide, paper=f"({paper})") for metric, paper in SIGMA.items()
    ]
    of = dict(list(by_budget.scores.query("evaluations == 800").groupby("method")))
    pairs = [(LIME, SHAP, "robustness", "rises"), (LIME, LOCAL, "robustness", "rises")]
    pairs += [(other, LOCAL, "prescriptivity", "falls") for other in (LIME, SHAP)]
    pairs += [(other, SHAP, "conciseness", "falls") for other in (LIME, LOCAL)]
    rows += [judge(f"{a} to {b}", metric, claim, of[a], of[b]) for a, b, metric, claim in pairs]
    return rows, by_budget


def main():
    model, examples, accuracy = digits(40)
    rows, by_budget = findings(model, examples)
    publish("reproduction.md", "revel", f"{table(rows)}\n\nThe CNN's held-out accuracy is {accuracy:.1%}.")
    by_budget.plot().savefig(DOCS / "images/sweep.png", dpi=80)
