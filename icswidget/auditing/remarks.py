"""What an audit did not test, and what a reader should know before trusting it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from icswidget.auditing.candidates import MOST_COLUMNS
from icswidget.auditing.plan import Plan
from icswidget.auditing.records import LARGE, ClassAudit
from icswidget.cav.notes import pairs_needed
from icswidget.discovery.fitting import FEWEST
from icswidget.models.labels.doubts import doubt_about
from icswidget.support.wording import class_words, error_words, first_few, plural, without_folders


def about_examples(plan: Plan) -> Iterator[str]:
    def with_sizes(targets: list[int]) -> str:
        return first_few(
            [f"{class_words(plan.class_names[one])} ({plural(plan.sizes[one], 'example')})" for one in targets]
        )

    if len(unlabelled := np.flatnonzero(plan.labels < 0).tolist()):
        yield f"Examples with no label are left out: {first_few([repr(plan.examples.names[i]) for i in unlabelled])}."
    if copies := len(plan.examples) - len(set(plan.examples.copies())):
        yield (
            f"{copies:,} of the {len(plan.examples):,} examples are copies of others. The accuracy counts them all, as "
            "your own evaluation would, and the tests of effects count each once."
        )
    remedy = f"Give {FEWEST} of each class at the very least, and 40 or more for a sound result."
    if left_out := [target for target in plan.sizes if target not in plan.targets]:
        yield f"There are too few examples to audit {with_sizes(left_out)}, which only count towards accuracy. {remedy}"
    if plan.count and (small := [target for target in plan.targets if plan.sizes[target] < FEWEST]):
        yield f"There are too few examples to find concepts in {with_sizes(small)}, so only edits were tried. {remedy}"


def about_reach(plan: Plan) -> Iterator[str]:
    if absent := [class_words(name) for index, name in enumerate(plan.class_names) if index not in plan.sizes]:
        yield f"There are no examples of {len(absent):,} of the model's classes: {first_few(absent)}."
    for subject in plan.subjects:
        if subject.obstacle:
            yield f"No concepts could be found{f' in {subject.name}' * (len(plan.subjects) > 1)}. {subject.obstacle}."
    if plan.columns_left_out:
        yield f"Only the first {MOST_COLUMNS} columns were tested, and not the other {plan.columns_left_out:,}."
    if len(plan.sizes) == 1 and (plan.count or plan.found):
        yield "There is only one class here, so nothing could be pasted onto others, and no shortcut can be flagged."
    if plan.count:
        yield (
            f"Only {plan.count} concepts were looked for in each class, beside the ready-made edits. A cue that is "
            "rare, tiny or spread over the whole example can be missed."
            + " Only those that passed a trial on five examples were pasted onto other classes."
            * (not plan.thorough)
        )
    else:
        yield (
            "Only the concepts that were given were tested. Edits and sets of items have no region to paste onto other "
            "classes, so they are never flagged as possible shortcuts."
        )


def about_stopping(plan: Plan, finished: Sequence[int], failures: Mapping[int | None, Exception]) -> Iterator[str]:
    left = [class_words(plan.class_names[target]) for target in plan.targets if target not in finished]
    missing = f"Not audited yet: {first_few(left)}." if left else "Its mistakes are not fully examined yet."
    yield f"The audit was stopped after {len(finished):,} of {len(plan.targets):,} classes. {missing}"
    by_cause = defaultdict[str, list[str]](list)
    for target, error in failures.items():
        by_cause[without_folders(error_words(error))].append(
            "the mistakes" if target is None else class_words(plan.class_names[target])
        )
    for cause, where in by_cause.items():
        yield f"An error stopped the audit of {first_few(where)}: {cause}"


def merged(limits: Sequence[Sequence[str]], names: Sequence[str], targets: Sequence[int]) -> Iterator[str]:
    """Each class's sentences, with those that several share said once."""
    classes = defaultdict[str, list[str]](list)
    for target, sentences in zip(targets, limits, strict=True):
        for sentence in dict.fromkeys(sentences):
            classes[sentence].append(class_words(names[target]))
    for sentence, where in classes.items():
        yield f"For {first_few(where)}: {sentence}"


def about_tests(audits: Sequence[ClassAudit], names: Sequence[str], alpha: float, correction: str) -> Iterator[str]:
    cells = [cell for audit in audits for cell in audit.cells]
    if glanced := [cell for cell in cells if not cell.trial.full and not cell.effect.remark]:
        large = sorted(
            (cell for cell in glanced if abs(cell.effect.value) >= LARGE), key=lambda one: -abs(one.effect.value)
        )
        worth = first_few(list(dict.fromkeys(f"{cell.name} in {cell.audit.telling.subject}" for cell in large)))
        yield (
            f"To keep the audit quick, {len(glanced):,} of its {len(cells):,} cells had only a first look at a few "
            f"examples.{f' Some of those look large: {worth}.' * bool(large)} "
            "An audit with thorough=True tests them all."
        )
    if wide := [f"{one.name} in {one.audit.telling.subject}" for one in cells if one.too_large and one.trial.full]:
        yield (
            f"Some concepts take up nearly all of an example, so their effects have nothing to be compared with, and "
            f"are no findings: {first_few(list(dict.fromkeys(wide)))}."
        )
    unknown = defaultdict[str, dict[str, None]](dict)
    for cell in cells:
        if cell.effect.remark:
            unknown[cell.effect.remark][f"{cell.name} in {cell.audit.telling.subject}"] = None
    for remark, where in unknown.items():
        yield f"For {first_few(list(where))}: {remark}"
    estimated = [cell for cell in cells if cell.effect.evidence in ("adjusted", "unadjusted")]
    if uncounted := list(dict.fromkeys(repr(cell.name) for cell in estimated if np.isnan(cell.trial.has).any())):
        yield (
            f"Only examples that are annotated count towards the groups and the mistakes of {first_few(uncounted)}. "
            "To count them all, pass ics.Annotations of the examples themselves."
        )
    needed = pairs_needed(len(cells), alpha, correction)
    small = {
        class_words(names[cell.audit.target]): None
        for cell in cells
        if cell.effect.evidence == "measured" and cell.trial.full and np.isfinite(cell.effect.local).sum() < needed
    }
    if small:
        yield (
            f"Among {len(cells):,} tests, an effect must be measured on {needed} examples to count as more than "
            f"chance, and {first_few(list(small))} had too few. Give 40 or more different examples of each class."
        )
    yield "Nothing is known of inputs unlike these examples, or of what each class ought to depend on."


def about_labels(examples: pd.DataFrame, names: Sequence[str]) -> Iterator[str]:
    models = examples.index.unique("model")
    for model in models:
        labels, predicted = examples.loc[model, "label"].to_numpy(), examples.loc[model, "predicted"].to_numpy()
        share, chance = np.mean(labels == predicted), 1 / max(2, len(set(labels)))
        if share < min(0.5, 1.5 * chance):
            yield (
                f"{'The model' if len(models) == 1 else model} is right on only {share:.0%} of the "
                "examples. Check that the labels follow the order of its outputs, and that preprocess is its own."
            )
        if doubt := doubt_about(labels, predicted, names, None):
            yield doubt if len(models) == 1 else f"For {model}: {doubt}"


def notes(audits: Sequence[ClassAudit]) -> Iterator[str]:
    """Those of the classes' own notes that hold for most."""
    counts = Counter(note for audit in audits for note in audit.result.notes)
    yield from (note for note, count in counts.items() if count >= len({audit.target for audit in audits}))
