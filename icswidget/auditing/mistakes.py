"""Where a model is wrong: its accuracy, its confusions, and the concepts that go with them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from icswidget.auditing.candidates import WORD
from icswidget.auditing.records import ClassAudit, Crossing
from icswidget.support.statistics import Array, adjust, share_interval
from icswidget.support.wording import class_words

SMALLEST_GROUP = 5
_ACCURACY = ["accuracy", "accuracy_low", "accuracy_high"]


def _share(right: Array) -> tuple[float, float, float]:
    return float(right.mean()), *share_interval(right.sum(), len(right))


def accuracy_table(examples: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (model, target, len(part), int((right := part["predicted"].to_numpy() == target).sum()), *_share(right))
        for model, table in examples.groupby("model", sort=False)
        for target, part in table.groupby("label")
    ]
    return pd.DataFrame(rows, columns=["model", "target", "examples", "right", *_ACCURACY]).set_index(
        ["model", "target"]
    )


def confusion_table(examples: pd.DataFrame) -> pd.DataFrame:
    counts = {
        model: table.groupby(["label", "predicted"]).size() for model, table in examples.groupby("model", sort=False)
    }
    table = pd.concat(counts, names=["model", "target", "predicted"]).to_frame("examples")
    return table.assign(share=table["examples"] / table.groupby(["model", "target"])["examples"].transform("sum"))


def foreign_name(concept: str, home: str) -> str:
    """Of a concept among another class's examples than those of its `home`."""
    return concept if concept.startswith(WORD) else f"{concept} (found in {class_words(home)})"


def _presence(
    audit: ClassAudit, crossings: Sequence[Crossing], names: Sequence[str]
) -> Iterator[tuple[str, int, Array]]:
    """Each concept that some of the class's examples have and some lack, with the class that it belongs to."""
    own = {cell.name: (audit.target, cell.trial.has) for cell in audit.cells}
    for one in crossings:
        if (one.model, one.target) == (audit.model, audit.target):
            own.setdefault(foreign_name(one.concept, names[one.found_in]), (one.found_in, one.has))
    return ((name, home, has) for name, (home, has) in own.items() if (has == 1).any() and (has == 0).any())


def group_table(audits: Sequence[ClassAudit], crossings: Sequence[Crossing], names: Sequence[str]) -> pd.DataFrame:
    """The order is by the top of the interval, so that a small group does not come first by chance."""
    rows = [
        (
            audit.model,
            audit.target,
            name,
            bool(side),
            len(inside),
            *_share(inside),
            float(audit.right[has == 1 - side].mean()),
        )
        for audit in audits
        for name, _, has in _presence(audit, crossings, names)
        for side in (1, 0)
        if len(inside := audit.right[has == side]) >= SMALLEST_GROUP
    ]
    table = pd.DataFrame(
        rows, columns=["model", "target", "concept", "present", "examples", *_ACCURACY, "accuracy_rest"]
    )
    return table.sort_values(["accuracy_high", "accuracy"], kind="stable", ignore_index=True)


def apart_table(
    audits: Sequence[ClassAudit], crossings: Sequence[Crossing], names: Sequence[str], correction: str
) -> pd.DataFrame:
    """For each confusion, how common each concept is in it and among the class's right answers, by Fisher's test."""
    rows = []
    for audit in audits:
        concepts = list(_presence(audit, crossings, names))
        for other in sorted(set(audit.predicted.tolist()) - {audit.target}):
            for name, home, has in concepts:
                sides = [has[chosen & ~np.isnan(has)] for chosen in (audit.predicted == other, audit.right)]
                if home in (audit.target, other) and all(map(len, sides)):
                    counts = [count for side in sides for count in (len(side), int(side.sum()))]
                    rows.append((audit.model, audit.target, other, name, *counts))
    index, sizes = ["model", "target", "predicted"], ["mistaken", "mistaken_with", "right", "right_with"]
    table = pd.DataFrame(rows, columns=[*index, "concept", *sizes]).astype(dict.fromkeys(sizes, int))
    table["p_adjusted"] = _fisher(*table[sizes].to_numpy().T)
    table["p_adjusted"] = table.groupby(index)["p_adjusted"].transform(lambda p: adjust(p.to_numpy(), correction))
    gap = (table["mistaken_with"] / table["mistaken"] - table["right_with"] / table["right"]).abs()
    order = table.assign(gap=-gap).sort_values([*index, "p_adjusted", "gap"], kind="stable").index
    return table.loc[order].set_index([*index, "concept"])


def _fisher(wrong: Array, wrong_with: Array, right: Array, right_with: Array) -> Array:
    """Twice the smaller tail."""
    from scipy.stats import hypergeom

    law = hypergeom(wrong + right, wrong_with + right_with, wrong)
    return np.minimum(1, 2 * np.minimum(law.cdf(wrong_with), law.sf(wrong_with - 1)))
