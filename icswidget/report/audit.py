"""An audit in a few sentences, for a reader who stops after the first paragraph, and what it did not test."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from icswidget.auditing.differences import accuracy_difference
from icswidget.auditing.records import AuditCaveat, AuditRecord, Cell, Change, Difference
from icswidget.auditing.rules import AuditRules
from icswidget.cues.cue import Kind
from icswidget.cues.obstacles import Obstacle
from icswidget.discovery.fitting import MIN_EXAMPLES
from icswidget.effects.effect import Evidence
from icswidget.effects.paired import pairs_needed
from icswidget.report.caveats import CONCEPT_CAVEATS
from icswidget.report.checklist import FORMAT_WORDS, KIND_NAMES, STYLE_WORDS, Check, check_title, checklist
from icswidget.report.cues import class_name, cue_in_class, flags_of, swap_of
from icswidget.report.effects import missing_reason_words
from icswidget.report.findings import cell_label, subject_of
from icswidget.report.groups import group_headlines, untested_for_groups
from icswidget.report.notes import Wordings, note_sentences
from icswidget.support.statistics import share_interval
from icswidget.support.wording import class_words, first_few, listed, model_words, plural, signed

# By the unit that found concepts are made of.
_SOUGHT = {"cell": "a small part of the input", "word": "a word or a group of words", "column": "a few columns' values"}
_MISSED = {
    "cell": "backgrounds, or cues that are spread over the whole input, such as a tint or noise",
    "word": "phrases, punctuation or formatting",
    "column": "a column that leaks the label, missing values or gaps between groups",
}
_MORE_EXAMPLES = f"Give {MIN_EXAMPLES} of each class at the very least, and 40 or more for a sound result."


def audit_title(audit: AuditRecord) -> str:
    count = sum(target < audit.outputs for target in audit.examples["label"].unique().tolist())
    classes = plural(count, "label") if audit.is_multilabel else f"{count:,} {'class' if count == 1 else 'classes'}"
    return f"An audit of {classes}, on {plural(audit.example_count, 'example')}"


def provenance(audit: AuditRecord) -> str:
    """Say which model was audited, on which data, and when. A file of format 9 knows only the model's type."""
    settings = audit.settings
    identities = settings.get("identities", settings["models"])
    if len(identities) > 1:
        parts = [f"Model \u201c{name}\u201d: {identity}." for name, identity in identities.items()]
    else:
        parts = [f"Model: {identity}." for identity in identities.values()]
    if "date" in settings:
        source = f"the folder \u201c{settings['data']}\u201d" if settings.get("data") else "held in memory"
        parts = [f"Made on {settings['date']}.", *parts, f"Examples: {source}."]
    return " ".join(parts)


def points(difference: float) -> str:
    return signed(100 * difference, 1)


def headlines(audit: AuditRecord) -> Iterator[str]:
    if not audit.settings["complete"]:
        audited = list(dict.fromkeys(map(subject_of, audit.classes)))
        yield f"This audit is not complete. What follows holds only for {first_few(audited)}."
    for model in audit.models:
        yield _accuracy(audit, model)
        if flags := flags_of(audit, model):
            yield _swapped_accuracy(audit, flags)
        flagged = [
            cell.of_class for cell in map(audit.cell, audit.findings) if cell in audit.flagged and not cell.test.swap
        ]
        if classes := list(dict.fromkeys(subject_of(of_class) for of_class in flagged if of_class.model == model)):
            yield f"It may use a shortcut for {first_few(classes)}."
    if len(audit.models) > 1:
        yield from model_comparison(audit)
    yield from group_headlines(audit)
    yield _reach(audit)


def _swapped_accuracy(audit: AuditRecord, flags: Sequence[Cell]) -> str:
    first, *rest = flags
    given, swapped = swap_of(first).accuracy
    change = f"falls from {given:.0%} to {swapped:.0%}"
    more = f" Also flagged: {first_few([cue_in_class(audit, cell) for cell in rest])}." if rest else ""
    return f"With {cue_in_class(audit, first)} swapped, accuracy on the examples tried {change}.{more}"


def _reach_of_cues(checks: Sequence[Check]) -> str:
    def kinds(is_meant: Callable[[Check], object]) -> list[str]:
        cues = (check for check in checks if check.kind is not Kind.DEFAULT and is_meant(check))
        return list(dict.fromkeys(KIND_NAMES[check.kind].lower() for check in cues))

    tested = kinds(lambda check: check.state != "not tested")
    missed = kinds(lambda check: check.state == "not tested")
    if not tested:
        return f"The audit could not look for shortcuts in {listed(missed, 'or')}."
    partly = " for some of the classes" if kinds(lambda check: check.state != "not tested" and check.gaps) else ""
    outcome = "" if kinds(lambda check: check.state == "flagged") else ", and flagged none"
    sentences = [f"The audit looked for shortcuts in {listed(tested)}{partly}{outcome}."]
    if unsure := kinds(lambda check: check.state == "unsure"):
        sentences.append(f"It is unsure of {listed(unsure)}.")
    if missed:
        where = [f"{kind} in one of the models" if kind in tested else kind for kind in missed]
        sentences.append(f"It could not test {listed(where, 'or')}.")
    return " ".join([*sentences, "A model can have shortcuts of other kinds."])


def _reach(audit: AuditRecord) -> str:
    """Say which shortcuts could have been flagged, and which could not. No flag is no sign of a sound model."""
    checks = checklist(audit)
    if checks and not (audit.default_obstacle and audit.default_obstacle.kind == Obstacle.NOT_IN_FILE):
        return _reach_of_cues(checks)
    units = list(dict.fromkeys(cell.regions.unit for cell in audit.cells if cell.regions))
    sought = [_SOUGHT[unit] for unit in units]
    if any(cell.effect.evidence is Evidence.ADJUSTED for cell in audit.cells):
        sought.append("an annotated attribute")
    if not sought or audit.examples["label"].nunique() == 1:
        return "The audit did not look for shortcuts, and says only how much each concept matters."
    missed = _MISSED[units[0]] if units else "anything that is not annotated"
    return (
        f"The audit looked for one kind of shortcut: {listed(sought, 'or')} that is enough to turn other classes into "
        f"one class. It did not look for {missed}, so a model with no flag can still have a shortcut."
    )


def _accuracy(audit: AuditRecord, model: str) -> str:
    examples = audit.examples.loc[model]
    right = examples["label"] == examples["predicted"]
    low, high = share_interval(right.sum(), len(right))
    subject = f"The model \u201c{model}\u201d" if len(audit.models) > 1 else "The model"
    whole = "its answers, one for each label of each example" if audit.is_multilabel else "the examples"
    sentence = f"{subject} is right on {right.mean():.1%} of {whole} ({low:.1%} to {high:.1%})"
    by_class = right.groupby(examples["label"]).mean()
    if by_class.nunique() > 1:
        sentence += f", and least often on {class_name(audit, by_class.idxmin())} ({by_class.min():.0%})"
    return f"{sentence}."


def differences_that_matter(audit: AuditRecord) -> list[Difference]:
    """List those of the concepts that are a finding in either model, in the findings' order."""
    differences = (audit.difference(audit.cell(finding)) for finding in audit.findings)
    return list(dict.fromkeys(filter(None, differences)))


def _with_class(audit: AuditRecord, cell: Cell) -> str:
    return cue_in_class(audit, cell) if cell.test.swap else f"{cell_label(cell)} on {subject_of(cell.of_class)}"


def model_comparison(audit: AuditRecord) -> Iterator[str]:
    first, second = map(model_words, audit.models)
    changes = {audit.cell(difference): difference.change for difference in differences_that_matter(audit)}
    gone = [cell for cell, change in changes.items() if change in (Change.GONE, Change.MOSTLY_GONE)]
    shortcuts = [cell for cell in gone if cell.test.is_typical]
    # An edit that was run unasked mostly shows what a model says of a damaged input.
    others = [cell for cell in gone if cell.regions or not any(cell.of_class.concepts.regions)]
    for cell in shortcuts[:3] or others[:1]:
        yield f"In {second}, the effect of {_with_class(audit, cell)} is {changes[cell]}."
    left = [cell for cell in changes if cell.test.is_typical and cell not in gone]
    unknown = [cell for cell in left if changes[cell] is Change.NOT_KNOWN]
    for cells, state in (([cell for cell in left if cell not in unknown], "still there"), (unknown, "not known")):
        for cell in cells[:1]:
            yield f"The effect of {_with_class(audit, cell)} is {state} in {second}."
    accuracy = accuracy_difference(*(audit.examples.loc[model] for model in audit.models))
    doubt = "" if accuracy["p_adjusted"] <= audit.settings["alpha"] else ", which could be chance"
    yield (
        f"From {first} to {second}, accuracy changes by {points(accuracy['difference'])} points "
        f"({points(accuracy['difference_low'])} to {points(accuracy['difference_high'])}){doubt}."
    )


def _classes(names: Sequence[str | None]) -> str:
    """None stands for the last step of an audit."""
    return first_few(["the mistakes" if name is None else class_words(name) for name in names])


def _with_sizes(classes: Sequence[str], sizes: Sequence[int]) -> str:
    pairs = zip(classes, sizes, strict=True)
    return first_few([f"{class_words(name)} ({plural(size, 'example')})" for name, size in pairs])


def _unlabelled(examples: Sequence[str], count: int) -> str:
    more = f" and {count - len(examples)} more" if count > len(examples) else ""
    return f"Examples with no label are left out: {', '.join(map(repr, examples))}{more}."


def _none_found(model: str | None, cause: str, classes: Sequence[str] = ()) -> str:
    sentence = f"No concepts could be found{f' in {model}' if model else ''}. {cause}"
    return f"For {_classes(classes)}: {sentence}" if classes else sentence


def _only_some_found(count: int, thorough: bool, pasted: bool) -> str:
    sentence = (
        f"Only {count} concepts were looked for in each class, beside the ready-made edits. One that is "
        "rare, tiny or spread over the whole example can be missed."
    )
    if thorough or not pasted:
        return sentence
    return f"{sentence} Only those that passed a trial on five examples were pasted onto other classes."


def _stopped(finished: int, left: Sequence[str]) -> str:
    missing = f"Not audited yet: {_classes(left)}." if left else "Its mistakes are not fully examined yet."
    return f"The audit was stopped after {finished:,} of {finished + len(left):,} classes. {missing}"


AUDIT_CAVEATS: Wordings = {
    **CONCEPT_CAVEATS,
    AuditCaveat.UNLABELLED: _unlabelled,
    AuditCaveat.COPIES: (
        "{copies:,} of the {examples:,} examples are copies of others. The accuracy counts them all, as "
        "your own evaluation would, and the tests of effects count each once."
    ),
    AuditCaveat.TOO_FEW_TO_AUDIT: lambda classes, sizes: (
        f"There are too few examples to audit {_with_sizes(classes, sizes)}, which only count towards accuracy. "
        f"{_MORE_EXAMPLES}"
    ),
    AuditCaveat.TOO_FEW_TO_FIND: lambda classes, sizes: (
        f"There are too few examples to find concepts in {_with_sizes(classes, sizes)}, so only edits were tried. "
        f"{_MORE_EXAMPLES}"
    ),
    AuditCaveat.ABSENT_CLASSES: lambda classes: (
        f"There are no examples of {len(classes):,} of the model's classes: {_classes(classes)}."
    ),
    AuditCaveat.NONE_FOUND: _none_found,
    AuditCaveat.COLUMNS_SCREENED: (
        "All {columns:,} columns were swapped in a sample of the rows. Only the {tested} that moved the model's "
        "outputs most were then tested in full."
    ),
    AuditCaveat.ONE_CLASS: (
        "There is only one class here, so nothing could be pasted onto others, and no shortcut can be flagged."
    ),
    AuditCaveat.ONLY_SOME_FOUND: _only_some_found,
    AuditCaveat.ONLY_GIVEN: lambda pasted: (
        f"{'Only' if pasted else 'Beside the cues, only'} the concepts that were given were tested. Edits and sets of "
        "items cannot be given to other classes, so they are never flagged as possible shortcuts."
    ),
    AuditCaveat.STOPPED: _stopped,
    AuditCaveat.GUESSED_BY_PROBE: (
        "In this file, the groups, the mistakes and the accuracy with and without an estimated concept count the "
        "examples that a probe took to have it. Audit again to count only those that are known to."
    ),
    AuditCaveat.ERROR: lambda classes, cause: f"An error stopped the audit of {_classes(classes)}: {cause}",
}


def not_tested(audit: AuditRecord) -> tuple[str, ...]:
    cells = audit.cells
    return (
        *note_sentences(audit.not_tested, AUDIT_CAVEATS),
        *_about_cues(audit),
        *untested_for_groups(audit),
        *_about_stopped_tests(cells, audit.rules),
        *_about_gaps(cells),
        *_about_small_classes(cells),
        "Nothing is known of inputs unlike these examples, or of what each class ought to depend on.",
    )


def _about_cues(audit: AuditRecord) -> Iterator[str]:
    checks = checklist(audit)
    yield from (f"{check_title(audit, check)}. {gap}" for check in checks for gap in check.gaps)
    if any(check.kind is Kind.STYLE and check.state != "not tested" for check in checks):
        yield f"The only styles that were tried are {STYLE_WORDS}."
    if any(check.kind is Kind.FORMAT and check.state != "not tested" for check in checks):
        yield f"The only formats that were tried are those of {FORMAT_WORDS}."
    if any(check.kind is Kind.PHRASE and check.state != "not tested" for check in checks):
        yield "Only common phrases were tried. Many rare ones, such as authors' names, can add up to a shortcut."
    if any(check.kind is Kind.COLUMN and check.state != "not tested" for check in checks):
        yield "A leak that shows only in several columns together, and in none of them alone, can be missed."


def _some_cells(cells: Iterable[Cell]) -> str:
    return first_few(list(dict.fromkeys(f"{cell_label(cell)} in {subject_of(cell.of_class)}" for cell in cells)))


def _about_stopped_tests(cells: Sequence[Cell], rules: AuditRules) -> Iterator[str]:
    glanced = [cell for cell in cells if not cell.test.full and not cell.effect.missing_reason]
    if not glanced:
        return
    large = [cell for cell in glanced if abs(cell.effect.value) >= rules.large]
    large.sort(key=lambda cell: -abs(cell.effect.value))
    worth = f" Some of those look large: {_some_cells(large)}." if large else ""
    yield (
        f"To keep the audit quick, {len(glanced):,} of its {len(cells):,} tests were stopped early, once it "
        f"was clear that they would show little.{worth} An audit with thorough=True runs them all to the end."
    )


def _about_gaps(cells: Sequence[Cell]) -> Iterator[str]:
    if wide := [cell for cell in cells if cell.is_too_large and cell.test.full]:
        yield (
            "Some concepts take up nearly all of an example, so their effects have nothing to be compared with, and "
            f"are no findings: {_some_cells(wide)}."
        )
    by_reason: defaultdict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        if cell.effect.missing_reason and not cell.test.unswapped:
            by_reason[missing_reason_words(cell.effect.missing_reason)].append(cell)
    for words, where in by_reason.items():
        yield f"For {_some_cells(where)}: {words}"
    estimated = [cell for cell in cells if cell.effect.evidence in (Evidence.ADJUSTED, Evidence.UNADJUSTED)]
    if uncounted := list(dict.fromkeys(repr(cell.name) for cell in estimated if np.isnan(cell.test.has).any())):
        yield (
            f"Only examples that are annotated count towards the groups and the mistakes of {first_few(uncounted)}. "
            "To count them all, pass ics.Annotations of the examples themselves."
        )


def _about_small_classes(cells: Sequence[Cell]) -> Iterator[str]:
    rules = cells[0].rules
    needed = pairs_needed(len(cells), rules.alpha, rules.correction)
    measured = [cell for cell in cells if cell.effect.is_measured and cell.test.full and not cell.test.swap]
    measured = [cell for cell in measured if not cell.effect.missing_reason]
    if small := list(
        dict.fromkeys(subject_of(cell.of_class) for cell in measured if cell.effect.tested.sum() < needed)
    ):
        yield (
            f"Among {len(cells):,} tests, an effect must be measured on {needed} examples to count as more than "
            f"chance, and {first_few(small)} had too few. Give 40 or more different examples of each class."
        )
