"""The tables on concepts that are given as items: their intervals, and the verdicts of their ICS."""

import re
from itertools import chain

import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy.ndimage import grey_closing

import icswidget as ics
from benchmarks import zebra_data
from benchmarks.report import data_folder, publish, table
from benchmarks.validity.items import cases, ignored

LARGE = 0.2
ROUNDING = 1e-6  # of a truth that is 0, in float32
FAMILIES = {
    "planted shapes": lambda: chain.from_iterable(map(cases.planted, range(8, 14))),
    "photographs": lambda: chain(cases.first_photographs(), cases.further_photographs()),
    "CEBaB": lambda: cases.reviews("test"),
    "Adult": lambda: chain(cases.census(True), cases.census(False)),
}
FOLDERS = "scenes", "butterflies", "cebab", "tables", "zebra"


def outcomes(case, **options):
    """A row for each kind of negatives and each choice of examples."""
    for kind, (items, negatives) in case.sides.items():
        concepts = {"concept": ics.Concept(items, negatives)}
        shared = {"negatives": negatives, "preprocess": case.preprocess, "progress": False}
        explainer = ics.ConceptExplainer(case.model, concepts, **shared, **options)
        for words, (examples, truth) in case.examples.items():
            row = explainer.explain(examples, target=case.target).summary.iloc[0]
            about = {"case": case.name, "negatives": kind, "examples": words, "truth": truth}
            yield about | row[["effect", "effect_low", "effect_high", "evidence", "verdict"]].to_dict()


def figures(rows):
    given = rows.dropna()
    holds = given.truth.between(given.effect_low - ROUNDING, given.effect_high + ROUNDING)
    return {
        "cases": len(rows),
        "get a number": len(given),
        "measured": (rows.evidence == "measured").sum(),
        "intervals that hold": f"{holds.mean():.0%}",
        "mean width": f"{(given.effect_high - given.effect_low).mean():.2f}",
        "mean error": f"{(given.effect - given.truth).abs().mean():.3f}",
        "error of guessing zero": f"{given.truth.abs().mean():.3f}",
    }


def publish_intervals(rows):
    groups = [*rows.groupby(["family", "negatives"], sort=False)]
    groups += [(("all", kind), some) for kind, some in rows.groupby("negatives", sort=False)]
    lines = [{"data": family, "negatives": kind, **figures(some)} for (family, kind), some in groups]
    columns = rows[rows.family == "Adult"]
    error = (columns.effect - columns.truth).abs()
    large = rows[rows.family.isin(["planted shapes", "photographs"]) & (rows.truth > LARGE)]
    is_backwards = np.sign(rows.effect) == rows.verdict.map({"raises": -1, "lowers": 1})
    sentences = (
        f"On Adult, the largest of the {len(columns)} errors is {error.max():.3f}. Of the {len(large)} cases in "
        f"pictures whose true effect is over {LARGE}, ICS says `raises` in {(large.verdict == 'raises').sum()}. "
        f"Of the {(rows.evidence == 'measured').sum()} measured effects, "
        f"{(is_backwards & (rows.evidence == 'measured') & (rows.effect.abs() >= 0.005)).sum()} "
        "have a verdict that points against them."
    )
    publish("validity.md", "items", f"{table(lines)}\n\n{sentences}")


def zebras():
    """A closing of 13 pixels fills each dark stripe with the white beside it."""
    folder = data_folder("zebra")
    concepts, negatives, examples = zebra_data.analysis(folder)
    striped = zebra_data.shuffled(folder / "concepts/striped")
    plain = [file for file in striped if int(re.search(r"\d+", file.name)[0]) in zebra_data.PLAIN_STRIPES]
    concepts = {"striped": concepts["striped"], "striped, no hides": plain}
    pictures = [Image.open(file).convert("RGB") for file in examples]
    filled = [Image.fromarray(grey_closing(np.array(picture), (13, 13, 1))) for picture in pictures]
    lines = []
    for name in ("microsoft/resnet-50", zebra_data.VIT):
        model, processor = zebra_data.pretrained(name)
        with torch.no_grad():
            logits = (model(**processor(some, return_tensors="pt")).logits for some in (pictures, filled))
            before, after = (each.softmax(1)[:, model.config.label2id["zebra"]].mean().item() for each in logits)
        explainer = ics.ConceptExplainer(model, concepts, negatives=negatives, preprocess=processor, progress=False)
        for concept, row in explainer.explain(examples, target="zebra").summary.iterrows():
            effect = f"{row.effect:.2f} [{row.effect_low:.2f}, {row.effect_high:.2f}]"
            lines.append(
                {"model": f"`{name}`", "concept": concept, "by hand": f"{before - after:.2f}"}
                | {"effect": "cannot be told" if row.evidence == "none" else f"{effect}, {row.evidence}"}
                | {"ICS": f"{row.ics:.3f}", "verdict": f"`{row.verdict}`"}
            )
    publish("validity.md", "items-zebra", table(lines))


def publish_ignored():
    counts = ignored.verdicts(400)
    counts.loc["all 400"] = counts.sum()
    publish("validity.md", "items-ignored", table([{"concept": kind, **row} for kind, row in counts.iterrows()]))


def family_rows(family):
    return pd.DataFrame([{"family": family, **row} for case in FAMILIES[family]() for row in outcomes(case)])


def main():
    publish_ignored()
    if not all(map(data_folder, FOLDERS)):
        print(f"The intervals are skipped: ICSWIDGET_DATA does not hold all of {', '.join(FOLDERS)}.")
        return
    publish_intervals(pd.concat(map(family_rows, FAMILIES), ignore_index=True))
    zebras()
