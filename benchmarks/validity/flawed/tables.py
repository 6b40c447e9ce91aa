"""The audits of flawed photographs, as the tables of docs/validity.md."""

import pandas as pd
from joblib import Parallel, delayed

import icswidget as ics
from benchmarks import zebra_data
from benchmarks.report import data_folder, publish, table
from benchmarks.validity.flawed import natural, runs, suite

SOURCES = "scenes", "butterflies", "clothing_cc0", "bar", "husky_wolf", "imagenette"
CHEATS, IGNORES, CLOSE = 0.15, 0.05, 0.15  # losses of accuracy, and an error in it


def described(run):
    model = f"{run.backbone}, {'fine-tuned' if run.tuned else 'new head'}"
    name = run.name + ", in grey" * run.task.grey
    is_scenery = getattr(run.task, "source", None) == "scenes"
    return {"name": name, "kind": run.kind, "model": model, "trained": run.trained, "scenery": is_scenery}


def measured(run):
    return described(run) | runs.outcome(run)


def out_of(marks):
    return f"{marks.sum()} of {len(marks)}"


def cheats_row(title, rows):
    is_named = rows.flag_kind == rows.kind
    is_close = is_named & ((rows.swapped - rows.reversed).abs() <= CLOSE)
    return {
        "models that lose 15 points or more": title,
        "true loss": f"{100 * rows.loss.min():.0f} to {100 * rows.loss.max():.0f} points",
        "first flag is of the right kind": out_of(is_named),
        "and its swapped accuracy is within 0.15": out_of(is_close),
    }


def publish_suite(rows):
    rows = rows.assign(loss=(rows.given - rows.reversed).round(6), flagged=rows.flag.notna())
    cheats = rows[rows.kind.notna() & (rows.loss >= CHEATS)]
    parts = [*cheats.groupby("kind"), *cheats.groupby("model"), ("**all**", cheats)]
    publish("validity.md", "cheats", table([cheats_row(*part) for part in parts]))

    flawed = rows[rows.kind.notna()]
    others = {
        "trained with no flaw": rows[rows.kind.isna()].flagged,
        "ignore a flaw that the examples have: they lose under 5 points": flawed[flawed.loss < IGNORES].flagged,
        "of scenes with no subject, flagged for their surroundings": rows[rows.scenery].surroundings,
    }
    publish(
        "validity.md", "honest", table([{"models": name, "flagged": out_of(marks)} for name, marks in others.items()])
    )

    is_miss = (rows.flag_kind != rows.kind) | ((rows.swapped - rows.reversed).abs() > CLOSE)
    wrong = rows[(rows.index.isin(cheats.index) & is_miss) | ((rows.loss < IGNORES) & rows.flagged)]
    lines = [
        {
            "data": row.name,
            "model": row.model,
            "as given": f"{row.given:.0%}",
            "truly reversed": f"{row.reversed:.0%}",
            "first flag": row.flag if row.flagged else "none",
            "its swapped accuracy": f"{row.swapped:.0%}" if row.flagged else "",
        }
        for row in wrong.itertuples()
    ]
    publish("validity.md", "misses", table(lines) if lines else "There are none.")


def natural_row(title, result):
    flags = result.findings[result.findings.shortcut]
    words = (f"{flag.concept} ({flag.accuracy_with:.0%} to {flag.accuracy_without:.0%})" for flag in flags.itertuples())
    accuracy = result.accuracy.right.sum() / result.accuracy.examples.sum()
    return {
        "data": title,
        "examples": len(result.examples),
        "accuracy": f"{accuracy:.0%}",
        "flags": "; ".join(words) or "none",
    }


def with_new_head(title, build):
    return natural_row(title, runs.audit(*build()).result)


def imagenette():
    model, processor = zebra_data.pretrained()
    result = ics.audit(model, data_folder("imagenette"), runs.IDLE, preprocess=processor, progress=False).result
    return natural_row("Imagenette, on ResNet-50", result)


def publish_natural():
    sets = {"actions (BAR)": natural.actions, "garments": natural.garments, "huskies and wolves": natural.wolves}
    jobs = [delayed(imagenette)(), *(delayed(with_new_head)(*pair) for pair in sets.items())]
    publish("validity.md", "natural", table(Parallel(2)(jobs)))


def main():
    if missing := [name for name in SOURCES if not data_folder(name)]:
        print(f"The flawed photographs are skipped: ICSWIDGET_DATA does not hold {', '.join(missing)}.")
        return
    publish_suite(pd.DataFrame(Parallel(2)(delayed(measured)(run) for run in suite.held_back())))
    publish_natural()
