"""Are the nulls honest? Made-up concepts, drawn from the negatives' own pool, should rarely be called significant."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from scipy.stats import ttest_ind
from torch import nn

import icswidget as ics
from benchmarks import zebra_data
from benchmarks.report import data_folder, publish, table
from benchmarks.reproduce.contrast import scored_only
from icswidget import datasets


@dataclass
class Activations:
    """A real model's pooled activations, computed once, and its classifier."""

    head: nn.Module
    pool: torch.Tensor
    examples: torch.Tensor
    black: torch.Tensor
    true: dict
    target: int

    def explainer(self, concept, negatives, seed, **options):
        model = nn.Sequential(nn.Identity(), self.head)
        return ics.ConceptExplainer(
            model, {"c": scored_only(concept)}, negatives=negatives, layers="0", seed=seed, progress=False, **options
        )


@torch.no_grad()
def of_scenes(model):
    data = datasets.objects_in_scenes(2000, seed=5)
    a = model[:-1](torch.from_numpy(data.images).permute(0, 3, 1, 2) / 255)
    zeros = a[1000:][data.objects[1000:] == 0]
    return Activations(model[-1], a[:1000], zeros[:20], model[:-1](torch.zeros(1, 3, 48, 48)), {"zero": zeros[20:]}, 0)


@torch.no_grad()
def of_resnet(folder):
    model, processor = zebra_data.pretrained()

    def encode(pictures):
        return torch.cat([model.resnet(**processor(p, return_tensors="pt")).pooler_output.flatten(1) for p in pictures])

    def read(part, most=None):
        return encode(map(Image.open, zebra_data.shuffled(folder / part)[:most]))

    true = {name: read(f"concepts/{name}") for name in ("striped", "horse")}
    black = encode([Image.new("RGB", (224, 224))])
    return Activations(
        model.classifier, read("random"), read("examples/zebra", 20), black, true, model.config.label2id["zebra"]
    )


def false_alarms(data, trials, **options):
    """Counts by (baseline, test). Each trial has its own concept, negatives and seed, and tests one example locally."""
    rng, counts = np.random.default_rng(0), Counter()
    for trial in range(trials):
        drawn = data.pool[rng.permutation(len(data.pool))]
        explainer = data.explainer(drawn[:50], drawn[50:130], trial, **options)
        for name, baseline in (("default", "average_activation"), ("black", data.black)):
            result = explainer.explain(data.examples, target=data.target, baseline=baseline)
            p = {
                "AUC": result.summary.encoded_p.iat[0],
                "global ICS": result.summary.p_value.iat[0],
                "local ICS": result.local.p_value.iat[trial % len(data.examples)],
                "t-test over bootstraps": ttest_ind(
                    result.draws.iloc[0], result.null_draws.iloc[0], equal_var=False
                ).pvalue,
            }
            for test, value in p.items():
                counts[name, test] += int(value <= 0.05)
    return counts


def found(data, name, items, trials, **options):
    """In how many trials a true concept of this size is called encoded, and is said to raise the class."""
    rng, verdicts = np.random.default_rng(1), []
    for trial in range(trials):
        concept, negatives = (a[rng.permutation(len(a))[:n]] for a, n in ((data.true[name], items), (data.pool, 80)))
        result = data.explainer(concept, negatives, trial, **options).explain(data.examples, target=data.target)
        verdicts.append(result.summary.verdict.iat[0])
    return trials - verdicts.count("not_encoded"), verdicts.count("raises")


def report(name, data):
    counts = false_alarms(data, 200)
    alarms = [
        {"baseline": b, **{test: f"{n} of 200" for (base, test), n in counts.items() if base == b}}
        for b in ("default", "black")
    ]
    power = [
        {
            "true concept": concept,
            **{f"{n} items": "{} encoded, {} raise".format(*found(data, concept, n, 20)) for n in (10, 25, 50)},
        }
        for concept in data.true
    ]
    publish("reproduction.md", f"calibration-{name}", f"{table(alarms)}\n\n{table(power)}")


def main():
    report("scenes", of_scenes(datasets.scenes_model("object")))
    if folder := data_folder("zebra"):
        report("resnet", of_resnet(folder))
    else:
        print("Calibration on ResNet-50 is skipped: ICSWIDGET_DATA does not hold the zebra folder.")
