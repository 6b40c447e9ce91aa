"""The same jobs with their changed inputs in bfloat16 and in float32.

The audits are of every 15th model of the flawed photographs, and the other jobs are on Imagenette. Where bfloat16 is
emulated, the operands and the result of each product are rounded to 16 bits, and the sums in between are not, as in the
hardware.
"""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import icswidget as ics
from benchmarks import zebra_data
from benchmarks.report import data_folder, hardware, publish, table
from benchmarks.speed.timing import counted_passes
from benchmarks.validity.flawed import models, runs, suite
from benchmarks.validity.flawed.tables import SOURCES
from tests import emulation

EVERY = 15  # of the flawed suite's models, one in so many
EDITS = {"colour": ics.edits.Greyscale(), "blur": ics.edits.Blur(), "border": ics.edits.Border()}


def both_ways(work):
    """Give both results, and the passes in bfloat16, in float32 beside those, and in float32 alone."""
    with warnings.catch_warnings(action="ignore"):
        with emulation.bfloat16(), counted_passes() as mixed:
            low = work(precision="auto", progress=False)
        with counted_passes() as plain:
            exact = work(precision="float32", progress=False)
    return low, exact, {"low": mixed[True], "beside": mixed[False], "alone": plain[False]}


def audited(run):
    model, examples, labels, *_ = runs.prepared(run)
    options = {"labels": labels, "preprocess": models.preprocess, "class_names": runs.short_names(run.task)}
    low, exact, passes = both_ways(lambda **way: ics.audit(model, examples, **options, **way).result)
    # Found concepts are numbered by their effects, so two that are nearly equal may change places.
    effects = [result.overview.effect.dropna().groupby(level="target").apply(np.sort) for result in (low, exact)]
    flags, findings = (
        [set(zip(table.target, table.concept, strict=True)) for table in tables]
        for tables in ([r.findings[r.findings.shortcut] for r in (low, exact)], [low.findings, exact.findings])
    )
    errors = np.abs(np.concatenate(effects[0].tolist()) - np.concatenate(effects[1].tolist()))
    print(run.name, run.kind, flags[1], np.sort(errors)[-3:].round(4), findings[0] ^ findings[1], passes, flush=True)
    counts = {"flags": len(flags[1]), "other flags": len(flags[0] ^ flags[1]), "findings": len(findings[1])}
    return passes | counts | {"other findings": len(findings[0] ^ findings[1]), "errors": errors}


def edited():
    model, processor = zebra_data.pretrained()
    folder = sorted(path for path in data_folder("imagenette").iterdir() if path.is_dir())[3]
    low, exact, passes = both_ways(lambda **way: ics.intervene(model, folder, EDITS, preprocess=processor, **way))
    answers = (low.local.predicted_edited != exact.local.predicted_edited).sum()
    error = (low.summary.effect - exact.summary.effect).abs().max()
    differences = f"{answers} of {len(low.local)} answers differ; mean effects within {error:.4f}"
    return line("three edits of 50 pictures, ResNet-50", passes, differences)


def compared(name, hub, number):
    model, processor = zebra_data.pretrained(hub)
    picture = sorted(data_folder("imagenette").glob("*/*.JPEG"))[number]
    low, exact, passes = both_ways(
        lambda **way: ics.revel.evaluate(model, picture, repeats=3, preprocess=processor, **way)
    )
    target = exact.examples.predicted[0]
    shares = []
    for method in ("LIME", "SHAP"):
        ours, theirs = (
            np.array([r.explanation(0, method, i).weights[:, target] for i in range(3)]) for r in (low, exact)
        )
        shares.append(np.sqrt(np.mean((ours - theirs) ** 2) / theirs.var(0, ddof=1).mean()))
    advice = "the same advice" if low.preferred == exact.preferred else "other advice"
    return line(f"LIME and SHAP, {name}", passes, f"{advice}; weights within {max(shares):.2f} of their spread")


def line(job, passes, differences):
    return {
        "job": job,
        "passes in float32 alone": f"{passes['alone']:,}",
        "passes in bfloat16, and in float32 beside them": f"{passes['low']:,} and {passes['beside']:,}",
        "differences": differences,
    }


def audits_line(rows):
    rows = pd.DataFrame(rows)
    errors = np.concatenate(rows.pop("errors").tolist())
    total = rows.sum()
    differences = (
        f"{total['other flags']} of {total['flags']} flags and {total['other findings']} of {total['findings']} "
        f"findings differ; {(errors <= 0.005).sum()} of {len(errors)} mean effects within 0.005, and all within "
        f"{errors.max():.3f}"
    )
    return line(f"audits of {len(rows)} models on flawed photographs", total, differences)


def main():
    if missing := [name for name in SOURCES if not data_folder(name)]:
        print(f"The test of precision is skipped: ICSWIDGET_DATA does not hold {', '.join(missing)}.")
        return
    others = [
        delayed(compared)("ResNet-50", "microsoft/resnet-50", 60),
        delayed(edited)(),
        delayed(compared)("ResNet-18", "microsoft/resnet-18", 310),
    ]
    rows = Parallel(2)([*others, *(delayed(audited)(run) for run in list(suite.held_back())[::EVERY])])
    lines = [audits_line(rows[len(others) :]), *rows[: len(others)]]
    publish("validity.md", "precision", f"{table(lines)}\n\nMeasured on {hardware()}.")
