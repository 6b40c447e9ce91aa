"""What effects cost, and whether verdicts stay sound among hundreds of concepts."""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from time import perf_counter
from unittest import mock

import numpy as np
import pandas as pd

import icswidget as ics
from benchmarks import zebra_data
from benchmarks.report import data_folder, hardware, publish, table
from icswidget import datasets
from icswidget.cav import bank, items, probes, scorer
from icswidget.cav.estimates import Estimator
from icswidget.models import activations as encoder
from icswidget.support.progress import Watcher, watched_by

TIED = {"stamp": 0.8, "tint": 0.5}


@contextmanager
def timed(owner, name, seconds):
    original = getattr(owner, name)

    def wrapper(*args, **options):
        began = perf_counter()
        try:
            return original(*args, **options)
        finally:
            seconds.append(perf_counter() - began)

    with mock.patch.object(owner, name, wrapper):
        yield


def zebra(folder):
    """The time inside the steps that effects and near-copies added, beside the rest of the same run."""
    (model, processor), (concepts, negatives, examples) = zebra_data.pretrained(), zebra_data.analysis(folder)
    for layer in (zebra_data.POOLED, zebra_data.STAGE_3):
        spent, began = [], perf_counter()
        with (
            timed(scorer.Scorer, "shifted_log_odds", spent),
            timed(Estimator, "effects", spent),
            timed(probes, "calibrate", spent),
            timed(items, "kinship", spent),
            timed(encoder, "sketch", spent),
        ):
            options = {"negatives": negatives, "layers": layer, "preprocess": processor, "progress": False}
            ics.ConceptExplainer(model, concepts, **options).explain(examples, target="zebra")
        rest = perf_counter() - began - sum(spent)
        yield {
            "layer": f"`{layer}`",
            "effects": f"{sum(spent):.2f} s",
            "the rest": f"{rest:.1f} s",
            "added": f"{sum(spent) / rest:.1%}",
        }


def many(concepts):
    """In a process of its own, for its peak memory. Beyond the six planted columns, all are coin tosses."""
    model = datasets.planted_model(datasets.planted(3000, tied=TIED))
    known, test = datasets.planted(500, seed=1, tied=TIED), datasets.planted(300, seed=2, tied=TIED)
    tosses = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (500, concepts - 6))).add_prefix("toss ")
    labels, track = [], bank.track
    with (
        watched_by(Watcher()),
        mock.patch.object(bank, "track", lambda label, *rest: labels.append(label) or track(label, *rest)),
    ):
        began = perf_counter()
        annotations = ics.Annotations(known.images, known.attributes.join(tosses), known.labels)
        explainer = ics.ConceptExplainer(model, annotations, preprocess=datasets.to_tensor)
        summary = explainer.explain(test.images[test.labels == 0], target=0).summary
        seconds = perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    encoded, tossed = summary.verdict != "not_encoded", summary.index.str.startswith("toss")
    return {
        "concepts": concepts,
        "time": f"{seconds:.0f} s",
        "its estimate": labels[0].partition("(")[2].rstrip(")"),
        "peak memory": f"{peak / 1e9:.2f} GB",
        "planted, encoded": f"{encoded[~tossed].sum()} of 6",
        "coin tosses, encoded": f"{encoded[tossed].sum()} of {tossed.sum()}",
        "verdict for the stamp": summary.verdict["stamp"],
    }


def main():
    rows = []
    for concepts in (30, 300):  # first, since a new process starts with its parent's peak memory
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            rows.append(fresh.submit(many, concepts).result())
    publish("performance.md", "cost-many", f"{table(rows)}\n\nMeasured on {hardware()}.")
    if folder := data_folder("zebra"):
        publish("performance.md", "cost-zebra", table(list(zebra(folder))))
    else:
        print("The cost on the zebra analysis is skipped: ICSWIDGET_DATA does not hold the zebra folder.")
