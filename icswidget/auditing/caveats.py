"""What an audit does not test, and why."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from icswidget.auditing.plan import Plan
from icswidget.auditing.records import AuditCaveat
from icswidget.discovery.fitting import MIN_EXAMPLES
from icswidget.effects.result import Caveat
from icswidget.support.wording import error_words, without_folders


def about_examples(plan: Plan) -> Iterator[Caveat]:
    """These are also worth a warning before the long work."""

    def sizes(targets: list[int]) -> dict[str, Any]:
        return {"classes": [plan.class_names[target] for target in targets], "sizes": [plan.sizes[t] for t in targets]}

    examples = plan.examples
    if unlabelled := [examples.names[index] for index in plan.truth.unlabelled]:
        yield AuditCaveat.UNLABELLED.of(examples=unlabelled[:3], count=len(unlabelled))
    if copies := len(examples) - plan.different:
        yield AuditCaveat.COPIES.of(copies=copies, examples=len(examples))
    if left_out := [target for target in plan.sizes if target not in plan.targets]:
        yield AuditCaveat.TOO_FEW_TO_AUDIT.of(**sizes(left_out))
    small = [target for target in plan.targets if plan.sizes[target] < MIN_EXAMPLES]
    if plan.finds_concepts and small:
        yield AuditCaveat.TOO_FEW_TO_FIND.of(**sizes(small))


def about_reach(plan: Plan) -> Iterator[Caveat]:
    if absent := [name for index, name in enumerate(plan.class_names[: plan.truth.outputs]) if index not in plan.sizes]:
        yield AuditCaveat.ABSENT_CLASSES.of(classes=absent)
    for audited in plan.models:
        if audited.obstacle:
            yield AuditCaveat.NONE_FOUND.of(model=plan.name_among_two(audited), cause=audited.obstacle)
    if plan.columns > plan.survey.sizes.columns:
        yield AuditCaveat.COLUMNS_SCREENED.of(columns=plan.columns, tested=plan.survey.sizes.columns)
    if len(plan.truth.sizes) == 1 and plan.pastes:
        yield AuditCaveat.ONE_CLASS.of()
    if plan.finds_concepts:
        yield AuditCaveat.ONLY_SOME_FOUND.of(count=plan.count, thorough=plan.thorough, pasted=plan.pastes)
    elif not plan.count:
        yield AuditCaveat.ONLY_GIVEN.of(pasted=not plan.kinds)


def about_stopping(plan: Plan, finished: Sequence[int], failures: Mapping[int | None, Exception]) -> Iterator[Caveat]:
    left = [plan.class_names[target] for target in plan.targets if target not in finished]
    yield AuditCaveat.STOPPED.of(finished=len(finished), left=left)
    by_cause: defaultdict[str, list[str | None]] = defaultdict(list)
    for target, error in failures.items():
        by_cause[without_folders(error_words(error))].append(None if target is None else plan.class_names[target])
    for cause, classes in by_cause.items():
        yield AuditCaveat.ERROR.of(classes=classes, cause=cause)


def merged_limits(by_class: Iterable[tuple[str, Sequence[Caveat]]]) -> list[Caveat]:
    """Give each of the classes' limits once, with the classes that it holds for."""
    merged: dict[str, Caveat] = {}
    for name, limits in by_class:
        for key, limit in {repr(limit): limit for limit in limits}.items():
            merged.setdefault(key, Caveat(limit.kind, {**limit.facts, "classes": []})).facts["classes"].append(name)
    return list(merged.values())
