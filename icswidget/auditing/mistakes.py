"""Where a model is wrong: its accuracy, its confusions, and the concepts that go with them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from icswidget.auditing import shortcuts
from icswidget.auditing.audited_model import AuditedModel
from icswidget.auditing.classes import FinishedClass
from icswidget.auditing.plan import Plan
from icswidget.auditing.records import AuditRecord, Cell, ClassRecord, ForeignPresence
from icswidget.cues.columns import ColumnCue
from icswidget.cues.obstacles import UntestableError
from icswidget.discovery.dictionary import Dictionary
from icswidget.discovery.masks import ConceptMasks
from icswidget.models.model import Model
from icswidget.support.statistics import Array, adjust, fisher_p, share_interval
from icswidget.support.wording import class_words

SMALLEST_GROUP = 5
_ACCURACY = ["accuracy", "accuracy_low", "accuracy_high"]


def _share(right: Array) -> tuple[float, float, float]:
    return float(right.mean()), *share_interval(right.sum(), len(right))


def accuracy_table(examples: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for model, table in examples.groupby("model", sort=False):
        for target, part in table.groupby("label"):
            right = part["predicted"].to_numpy() == target
            rows.append((model, target, len(part), int(right.sum()), *_share(right)))
    table = pd.DataFrame(rows, columns=["model", "target", "examples", "right", *_ACCURACY])
    return table.set_index(["model", "target"])


def confusion_table(examples: pd.DataFrame) -> pd.DataFrame:
    counts = {
        model: table.groupby(["label", "predicted"]).size() for model, table in examples.groupby("model", sort=False)
    }
    table = pd.concat(counts, names=["model", "target", "predicted"]).to_frame("examples")
    return table.assign(share=table["examples"] / table.groupby(["model", "target"])["examples"].transform("sum"))


def foreign_name(cell: Cell) -> str:
    """Name a concept as it stands among another class's examples. A word or a cue is the same everywhere."""
    if cell.test.word or cell.test.swap:
        return cell.name
    names = cell.of_class.concepts.class_names
    return f"{cell.name} (found in {class_words(names[cell.of_class.target], names)})"


def _telling_concepts(audit: AuditRecord, of_class: ClassRecord) -> list[tuple[str, int, Array]]:
    """List each concept that some of the class's examples have and some lack, with the class that it belongs to."""
    concepts = {cell.name: (of_class.target, cell.test.has) for cell in of_class.cells}
    for presence in audit.presences:
        if (presence.model, presence.target) == (of_class.model, of_class.target):
            home = audit.of_class(presence.model, presence.found_in)
            assert home is not None
            cell = home.cells[home.concepts.names.index(presence.concept)]
            concepts.setdefault(foreign_name(cell), (presence.found_in, presence.has))
    return [(name, home, has) for name, (home, has) in concepts.items() if (has == 1).any() and (has == 0).any()]


def group_table(audit: AuditRecord) -> pd.DataFrame:
    """The order is by the top of the interval, so that a small group does not come first by chance."""
    rows = []
    for of_class in audit.classes:
        right = of_class.right
        for name, _, has in _telling_concepts(audit, of_class):
            for present in (True, False):
                inside = right[has == present]
                rest = float(right[has == (not present)].mean())
                if len(inside) >= SMALLEST_GROUP:
                    rows.append((of_class.model, of_class.target, name, present, len(inside), *_share(inside), rest))
    columns = ["model", "target", "concept", "present", "examples", *_ACCURACY, "accuracy_rest"]
    table = pd.DataFrame(rows, columns=columns)
    return table.sort_values(["accuracy_high", "accuracy"], kind="stable", ignore_index=True)


def mistakes_table(audit: AuditRecord) -> pd.DataFrame:
    """For each confusion, count how common each concept is in it and among the class's right answers."""
    rows = []
    for of_class in audit.classes:
        concepts = _telling_concepts(audit, of_class)
        for other in sorted(set(of_class.predicted.tolist()) - {of_class.target}):
            for name, home, has in concepts:
                wrong = has[(of_class.predicted == other) & ~np.isnan(has)]
                right = has[of_class.right & ~np.isnan(has)]
                if home in (of_class.target, other) and len(wrong) and len(right):
                    counts = len(wrong), int(wrong.sum()), len(right), int(right.sum())
                    rows.append((of_class.model, of_class.target, other, name, *counts))
    index = ["model", "target", "predicted"]
    sizes = ["mistaken", "mistaken_with", "right", "right_with"]
    correction = audit.settings["correction"]
    table = pd.DataFrame(rows, columns=[*index, "concept", *sizes]).astype(dict.fromkeys(sizes, int))
    table["p_adjusted"] = fisher_p(*table[sizes].to_numpy().T)
    table["p_adjusted"] = table.groupby(index)["p_adjusted"].transform(lambda p: adjust(p.to_numpy(), correction))
    gap = (table["mistaken_with"] / table["mistaken"] - table["right_with"] / table["right"]).abs()
    order = table.assign(gap=-gap).sort_values([*index, "p_adjusted", "gap"], kind="stable").index
    return table.loc[order].set_index([*index, "concept"])


_CONFUSIONS = 10  # the largest ones are looked at
_FEWEST_MISTAKES = 3


def foreign_presences(plan: Plan, finished: Mapping[int, FinishedClass], place: int) -> Iterator[ForeignPresence]:
    """Look at the largest confusions of the model at this place."""
    audited = plan.models[place]
    classes = {target: done.records[place] for target, done in finished.items()}
    mistakes: Counter[tuple[int, int]] = Counter()
    for target, of_class in classes.items():
        mistakes.update((target, other) for other in of_class.predicted[~of_class.right].tolist())
    largest = [pair for pair, count in mistakes.most_common() if count >= _FEWEST_MISTAKES and pair[1] in classes]
    for target, other in largest[:_CONFUSIONS]:
        # Whatever goes wrong here has also kept concepts or cues from being found, and is reported for that.
        with suppress(ValueError, UntestableError):
            positions = classes[target].positions.tolist()
            for name, has in _presence(plan, audited.model, classes[other], finished[other].dictionaries, positions):
                yield ForeignPresence(audited.name, target, other, name, has.astype(float))


def foreign_cells(
    plan: Plan, audited: AuditedModel, done: FinishedClass, home: ClassRecord, position: int
) -> list[Cell]:
    """List the cues and found concepts of the class `home` that the example at this position has."""
    with suppress(ValueError, UntestableError):
        held = {
            name for name, has in _presence(plan, audited.model, home, done.dictionaries, [position]) if has[0] == 1
        }
        return [cell for cell in home.cells if cell.name in held]
    return []


def _presence(
    plan: Plan, model: Model, home: ClassRecord, dictionaries: Mapping[str, Dictionary], positions: list[int]
) -> Iterator[tuple[str, Array]]:
    """Say which of these examples have each cue and found concept of `home`."""
    examples = plan.examples.part(positions)
    owners = {dictionaries[one.name]: one.layered for one in plan.models if one.layered and one.name in dictionaries}
    masks = {found: ConceptMasks.of(owner, found, examples, plan.seed, False) for found, owner in owners.items()}
    for cell in home.cells:
        if cell.test.swap and not isinstance(cell.test.swap.cue, ColumnCue):  # every class has the same columns
            yield cell.name, cell.test.swap.cue.presence(plan.survey, model, positions)
        elif cell.regions and (own := masks.get(cell.regions.concept.dictionary)):
            yield cell.name, shortcuts.presence(own.regions(cell.regions.concept), cell.regions)
