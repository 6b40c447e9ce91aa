"""The file of an audit: what is kept of its record, and how the parts must fit."""

from collections.abc import Iterable

import numpy as np
from msgspec import structs

from icswidget.auditing.records import AuditRecord, ClassRecord, ConceptTest
from icswidget.cues.answers import Swap
from icswidget.cues.columns import ColumnCue
from icswidget.cues.cue import Kind
from icswidget.cues.finders import CUE_FINDERS
from icswidget.cues.obstacles import Obstacle
from icswidget.effects.result import Caveat
from icswidget.storage.checks import FLOAT, INTEGER, TEXT, require, require_array, require_table
from icswidget.storage.concepts import check_concepts, for_saving
from icswidget.storage.cues import require_cue
from icswidget.storage.files import FileKind

EDITED_KEPT = 8  # examples of each class, as each edit leaves them


def audit_for_saving(audit: AuditRecord) -> AuditRecord:
    return audit.replace(classes=[_class_for_saving(of_class) for of_class in audit.classes])


def _class_for_saving(of_class: ClassRecord) -> ClassRecord:
    tests = [_test_for_saving(test) for test in of_class.tests]
    return of_class.replace(concepts=for_saving(of_class.concepts, EDITED_KEPT), tests=tests)


def _test_for_saving(test: ConceptTest) -> ConceptTest:
    """Only a flagged cue is used again, so no other keeps samples of the user's data."""
    if test.swap is None or test.is_typical:
        return test
    return test.replace(swap=test.swap.replace(cue=test.swap.cue.without_samples()))


def _require_examples(audit: AuditRecord) -> None:
    examples, models = audit.examples, audit.models
    integers = dict.fromkeys(("example", "label", "predicted"), INTEGER)
    index = ["model", "example", "label"] if audit.is_multilabel else ["model", "example"]
    keyed = examples.set_index("label", append=True) if audit.is_multilabel else examples
    require_table(keyed, "examples", index, {"model": TEXT, "name": TEXT, "probability": FLOAT, **integers})
    require(list(examples.index.unique("model")) == models and len(models) in (1, 2), "the list of models")
    require(examples[["label", "predicted"]].isin(range(len(audit.class_names))).all(axis=None), "a class")
    require(examples.loc[models[0]]["label"].equals(examples.loc[models[-1]]["label"]), "the labels")


def _require_class(of_class: ClassRecord, audit: AuditRecord) -> None:
    concepts = of_class.concepts
    check_concepts(concepts)
    n = len(concepts.examples)
    require_array(of_class.positions, "a class's examples", n, kinds=INTEGER)
    rows = audit.examples.loc[of_class.model].query(f"label == {of_class.target}")
    require(np.array_equal(rows.index, of_class.positions), "a class's examples")
    require(list(concepts.class_names) == list(audit.class_names), "a class's names")
    require(rows["predicted"].tolist() == concepts.examples["predicted"].tolist(), "a class's predictions")
    require(len(of_class.tests) == len(concepts.rows), "the number of a class's concepts")
    for test in of_class.tests:
        require_array(test.has, "a concept's presence", n)
        require_array(test.right_without, "a concept's answers", n)
        if test.swap:
            _require_swap(test.swap, of_class, audit)
    unswapped = [test.unswapped.obstacle for test in of_class.tests if test.unswapped]
    _require_obstacles([*of_class.obstacles.values(), *unswapped])


def _require_obstacles(obstacles: Iterable[Caveat]) -> None:
    require(all(obstacle.kind in list(Obstacle) for obstacle in obstacles), "an untested cue")


def _require_groups(audit: AuditRecord) -> None:
    for count in audit.group_counts:
        require(count.model in audit.models and count.target < len(audit.class_names), "a group")
        require(count.right <= count.examples and count.rest_right <= count.rest, "a group's counts")
        require(count.rest or not count.is_worse, "a group's counts")
    for use in audit.group_uses:
        require(use.model in audit.models and use.target < len(audit.class_names), "a group")
        _require_obstacles(use.failures.values())


def _require_swap(swap: Swap, of_class: ClassRecord, audit: AuditRecord) -> None:
    require(swap.cue.target in range(of_class.target, len(audit.class_names), audit.outputs), "a cue's class")
    require(not isinstance(swap.cue, ColumnCue) or swap.cue.marked < len(audit.class_names), "a cue's class")
    require_cue(swap.cue)
    for answers in filter(None, (swap.swapped, swap.control)):
        for column in structs.astuple(answers):
            require_array(column, "a cue's answers", len(answers.examples), kinds=INTEGER)
    for shown in swap.shown:
        require(max(shown.answers) < len(audit.class_names), "a cue's examples")
        home = audit.of_class(of_class.model, shown.label)
        require(home is None or shown.example in home.positions, "a cue's examples")


def _check(audit: AuditRecord) -> None:
    _require_examples(audit)
    for of_class in audit.classes:
        _require_class(of_class, audit)
    targets = dict.fromkeys(of_class.target for of_class in audit.classes)
    wanted = [(model, target) for model in audit.models for target in targets]
    require(
        wanted and wanted == [(of_class.model, of_class.target) for of_class in audit.classes], "the list of classes"
    )
    for presence in audit.presences:
        among = audit.of_class(presence.model, presence.target)
        home = audit.of_class(presence.model, presence.found_in)
        require(among and home and presence.concept in home.concepts.names, "a concept of another class")
        require_array(presence.has, "a concept of another class", len(among.positions) if among else None)
    _require_groups(audit)
    is_accounted_for = set(audit.defaults) == set(audit.models) or audit.default_obstacle
    require(is_accounted_for or Kind.STYLE not in audit.kinds, "the default classes")
    require(set(audit.kinds) <= set(CUE_FINDERS), "the kinds of cue")
    for test in audit.defaults.values():
        require(test.leader < len(audit.class_names) and test.inputs, "a default class")
        for inputs in test.inputs:
            require_array(inputs.probabilities, "a default class", len(inputs.answers))
    for finding in audit.findings:
        require(finding.place < len(audit.classes[finding.of_class].tests), "a finding")
    for difference in audit.differences:
        first, second = audit.pair(difference)
        require(first.name == second.name and first.of_class.model != second.of_class.model, "a difference")


AUDIT = FileKind("audit", AuditRecord, _check)
