"""Repairs and checks, as the tables of docs/validity.md."""

import pandas as pd
from joblib import Parallel, delayed

from benchmarks.report import data_folder, publish, table
from benchmarks.validity.flawed import suite
from benchmarks.validity.flawed.tables import CHEATS, IGNORES, out_of
from benchmarks.validity.leaks import data, text_models
from benchmarks.validity.leaks.suite import CASES
from benchmarks.validity.repairs import leaks, photographs

SOURCES = "scenes", "butterflies", "clothing_cc0", "bar"
DATELINES = {"a bag of embeddings": text_models.bag_of_the_lead, "MiniLM, fine-tuned": leaks.transformer}


def picture_jobs():
    """Each held-back model that was trained with a flaw. A third of those are checked in another network."""
    flawed = [run for run in suite.held_back() if run.kind and run.trained > 0.5]
    for place, run in enumerate(flawed):
        other = "DINOv2" if run.backbone == "ResNet-18" else "ResNet-18"
        yield delayed(photographs.outcome)(run, None if place % 3 else other)


def leak_jobs():
    return (delayed(leaks.checks)(case) for name, case in CASES.items() if case.cue and not name.startswith("news"))


def repairs_row(title, rows):
    mean = rows.mean(numeric_only=True)
    return {
        "flaw": title,
        "models": len(rows),
        "before": f"{mean.before:.0%}",
        "new head on the validation set": f"{mean.refitted:.0%}",
        "repaired": f"**{mean.after:.0%}**",
        "trained without the flaw": f"{mean.sound:.0%}",
        "gap closed": f"{(mean.after - mean.before) / (mean.sound - mean.before):.0%}",
        "least gain": f"{100 * (rows.after - rows.before).min():+.0f} points",
        "as given, before and after": f"{mean.given:.0%}, {mean.given_after:.0%}",
    }


def publish_repairs(pictures, datelines):
    repaired = pictures.dropna(subset="after")
    parts = [*repaired.groupby("kind"), ("**all photographs**", repaired)]
    parts += [(f"dateline, in {name}", rows) for name, rows in datelines.groupby("name", sort=False)]
    both = pd.concat([repaired, datelines])
    facts = (
        f"The audit flagged a cue in {len(repaired)} of the {len(pictures)} models of photographs, and the others are "
        f"left out. Of all the repairs, {out_of(both.helped.astype(bool))} say that they help, and "
        f"{out_of(both.passes_after.astype(bool))} then pass the check. The summary's accuracy with the cues swapped "
        f"is {100 * (both.summary - both.after).abs().mean():.0f} points from the true one on average, and "
        f"{100 * (both.summary - both.after).max():.0f} points too high at worst."
    )
    publish("validity.md", "repairs", f"{table([repairs_row(*part) for part in parts])}\n\n{facts}")


def checks_row(title, rows):
    relying = rows[rows.has_flaw & (rows.loss >= CHEATS)]
    sound = rows[~rows.has_flaw & (rows.loss < IGNORES)]
    between = rows.drop([*relying.index, *sound.index])
    return {
        "models": title,
        "rest on the cue, and fail": out_of(~relying.passed),
        "do not, and pass": out_of(sound.passed),
        "neither, and pass": out_of(between.passed),
        "not tested": out_of(~rows.tested),
    }


def publish_checks(checks):
    rows = [checks_row(*part) for part in (*checks.groupby("of", sort=False), ("**all**", checks))]
    publish("validity.md", "checks", table(rows))


def publish_actions(row):
    line = {
        "test pictures": row["examples"],
        "flags": "; ".join(row["flags"]) or "none",
        "before": f"{row['before']:.1%}",
        "new head on the validation set": f"{row['refitted']:.1%}",
        "repaired": f"{row['after']:.1%}" if row["flags"] else "nothing to repair",
    }
    publish("validity.md", "repaired-actions", table([line]))


def main():
    if missing := [name for name in SOURCES if not data_folder(name)]:
        print(f"The repairs are skipped: ICSWIDGET_DATA does not hold {', '.join(missing)}.")
    elif data.is_there():
        pictures = Parallel(2)(picture_jobs())
        datelines = Parallel(2)(delayed(leaks.dateline)(*pair) for pair in DATELINES.items())
        publish_repairs(pd.DataFrame(pictures), pd.DataFrame(datelines))
        publish_actions(photographs.actions())
        checks = [check for row in pictures for check in row["checks"]]
        publish_checks(pd.DataFrame([*checks, *(check for some in Parallel(2)(leak_jobs()) for check in some)]))
