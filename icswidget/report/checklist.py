"""An audit's checklist: for every kind of cue, what was flagged, what was clear, and what was not tested."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from icswidget.auditing.flags import Use, is_repeat, use_of
from icswidget.auditing.records import AuditRecord, Cell, ClassRecord
from icswidget.cues.answers import Swap
from icswidget.cues.cue import Kind
from icswidget.cues.default_class import Emptiness
from icswidget.cues.obstacles import Obstacle
from icswidget.effects.result import Caveat
from icswidget.report.cues import class_name, count_led, cue_in_class, distinct_swaps, swap_of
from icswidget.report.notes import Wordings, note_sentence
from icswidget.support.wording import first_few, listed

KIND_NAMES = {
    Kind.SURROUNDINGS: "Surroundings",
    Kind.MARK: "Marks",
    Kind.STYLE: "Style",
    Kind.PHRASE: "Phrases",
    Kind.FORMAT: "Formats",
    Kind.COLUMN: "Columns",
    Kind.DEFAULT: "Default class",
}
EMPTY_NAMES = {
    Emptiness.BLANK: "blank",
    Emptiness.NOISE: "noise",
    Emptiness.SCRAMBLED: "scrambled",
    Emptiness.NO_SUBJECT: "middle gone",
}
STYLE_WORDS = "tone, colour, blur, sharpening, noise, regular bands, compression, vignetting, bars, size and aspect"
FORMAT_WORDS = "apostrophes, quotes, spaces, punctuation, capitals, markup, links, emoji and length"
_NONE_FOUND = {
    Kind.SURROUNDINGS: "No class has surroundings of its own",
    Kind.MARK: "No watermark, stamp, ink or tag was found that goes with a class",
    Kind.STYLE: f"The classes are alike in {STYLE_WORDS}",
    Kind.PHRASE: "No word or phrase was found that goes with a class",
    Kind.FORMAT: f"The classes are alike in {FORMAT_WORDS}",
    Kind.COLUMN: "No column reaches the model",
}
_MOST_NAMED = 10  # cues that one cause kept from being tested
_ORDINARY = {
    Kind.PHRASE: "These read as a part of the subject",
    Kind.COLUMN: "These flip answers, but not enough to be taken for a leak",
}
_OBSTACLES: Wordings = {
    Obstacle.ODD_CHANNELS: "the pictures have {channels} channels, and are neither grey nor RGB.",
    Obstacle.NO_OTHER_CLASS: "there is only one class here, and a cue is what differs between classes.",
    Obstacle.TOO_FEW_TO_CONTRAST: (
        "there are too few examples. It takes {fewest} different ones in the class and as many outside it."
    ),
    Obstacle.NOT_AUDITED: "there are too few examples.",
    Obstacle.MIXED_SIZES: "the pictures reach the model in mixed sizes. Resize them all alike in preprocess.",
    Obstacle.NO_LAYER: "it takes a layer of a torch module, whose positions show where the subject is.",
    Obstacle.EDGES_HIDDEN: "bars or dark corners hide the edges, by which a subject is told from what is around it.",
    Obstacle.NO_SUBJECT: "no subject could be found that stands out from its surroundings.",
    Obstacle.FEW_RIGHT: "the model gets too few of the held-out examples right.",
    Obstacle.FEW_CHANGED: "it changes only {right} of the examples that the model gets right, and that takes {fewest}.",
    Obstacle.FEW_PAIRS: "it changes only {changed} of the examples, and a repair takes {fewest}.",
    Obstacle.CONTROL_FAILS: "even the control, which should mean nothing, turns too many right answers wrong.",
    Obstacle.CUE_FAILED: "it failed. {cause}",
    Obstacle.MULTILABEL: "a multi-label model need not give any label.",
    Obstacle.NOT_REACHED: "the audit was stopped before that.",
    Obstacle.NOT_IN_FILE: "this audit was saved by a release that did not look. Audit again.",
}


CheckState = Literal["flagged", "found", "unsure", "clear", "partly tested", "not tested"]


class Check(NamedTuple):
    """One line of the checklist."""

    model: str
    kind: Kind
    state: CheckState
    findings: list[str]  # sentences on what was tested
    gaps: list[str]  # and on what was not

    @property
    def sentences(self) -> list[str]:
        return [*self.findings, *self.gaps]


def obstacle_words(obstacle: Caveat) -> str:
    return note_sentence(obstacle, _OBSTACLES)


def checklist(audit: AuditRecord) -> list[Check]:
    """It has a line for each kind of cue that the examples can have."""
    checks = []
    for model in audit.models:
        classes = [of_class for of_class in audit.classes if of_class.model == model]
        checks += [_check(audit, model, classes, kind) for kind in audit.kinds]
        if Kind.STYLE in audit.kinds:
            checks.append(_default_check(audit, model))
    return checks


def _obstacles(of_class: ClassRecord, kind: Kind) -> list[tuple[str | None, Caveat]]:
    """List why a kind of cue could not be looked for, and why each that was found could not be tested."""
    unswapped = [(cell.name, cell.test.unswapped) for cell in of_class.cells]
    of_cues = [(name, why.obstacle) for name, why in unswapped if why and why.kind is kind]
    return [*([(None, of_class.obstacles[kind])] if kind in of_class.obstacles else []), *of_cues]


def _gaps(audit: AuditRecord, classes: Sequence[ClassRecord], kind: Kind) -> Iterator[str]:
    by_reason: defaultdict[str, list[str]] = defaultdict(list)
    cues_by_reason: defaultdict[str, list[str]] = defaultdict(list)
    for of_class in classes:
        name = class_name(audit, of_class.target)
        for cue, obstacle in _obstacles(of_class, kind):
            if cue is None or kind is Kind.SURROUNDINGS:
                by_reason[obstacle_words(obstacle)].append(name)
            else:
                cues_by_reason[obstacle_words(obstacle)].append(f"\u201c{cue}\u201d in {name}")
    for reason, cues in cues_by_reason.items():
        more = [f"{len(cues) - _MOST_NAMED:,} more"] if len(cues) > _MOST_NAMED else []
        yield f"Not tested for {listed([*cues[:_MOST_NAMED], *more])}: {reason}"
    left_out = sorted({*audit.examples["label"].unique()} - {of_class.target for of_class in classes})
    left_out = [target for target in left_out if target < audit.outputs]
    if left_out:
        by_reason[obstacle_words(Obstacle.NOT_AUDITED.of())] += [class_name(audit, t) for t in left_out]
    for reason, names in by_reason.items():
        where = (
            ""
            if len(names) == len(classes) + len(left_out) and audit.settings["complete"]
            else f" for {first_few(names)}"
        )
        yield f"Not tested{where}: {reason}"
    if not audit.settings["complete"]:
        yield "Not tested for any class that the audit has not finished."


def _check(audit: AuditRecord, model: str, classes: Sequence[ClassRecord], kind: Kind) -> Check:
    by_use: defaultdict[Use, list[Cell]] = defaultdict(list)
    cells = [cell for of_class in classes for cell in of_class.cells if cell.test.swap and cell.kind is kind]
    cells = [cell for cell in cells if not is_repeat(swap_of(cell), cell.of_class, audit.rules)]
    listed_cells = set(map(audit.cell, audit.findings))
    for cell in distinct_swaps(sorted(cells, key=lambda cell: (cell not in listed_cells, -_followed(swap_of(cell))))):
        by_use[use_of(cell, audit)].append(cell)

    def named(use: Use) -> str:
        """What looks like no part of the subject is worth naming even if the model ignores it."""
        suspect_first = sorted(by_use[use], key=lambda cell: (swap_of(cell).cue.is_subject, -_followed(swap_of(cell))))
        return first_few([_with_flips(audit, cell, briefly=place > 0) for place, cell in enumerate(suspect_first)])

    findings = []
    if by_use[Use.RELIED_ON]:
        findings.append(f"The model relies on {named(Use.RELIED_ON)}.")
    if by_use[Use.UNSURE]:
        findings.append(f"It may rely on {named(Use.UNSURE)}, but the evidence is too weak for a flag.")
    if by_use[Use.UPSET]:
        findings.append(
            "Swapping these upsets many answers, but turns few to the cue's class, which may be mere damage to the "
            f"inputs: {named(Use.UPSET)}."
        )
    if by_use[Use.SUBJECT]:
        findings.append(f"{_ORDINARY[kind]}: {named(Use.SUBJECT)}.")
    if by_use[Use.IGNORED] and kind is Kind.COLUMN:
        findings.append(f"These flip few answers or none: {named(Use.IGNORED)}.")
    elif by_use[Use.IGNORED]:
        findings.append(f"These go with a class, but swapping them turns few answers or none: {named(Use.IGNORED)}.")
    gaps = list(_gaps(audit, classes, kind))
    is_tested = bool(cells) or any(not _obstacles(of_class, kind) for of_class in classes)
    has_untested_cue = any(name for of_class in classes for name, _ in _obstacles(of_class, kind))
    if is_tested and not cells and not has_untested_cue:
        findings.append(f"{_NONE_FOUND[kind]}{', among those tested' if gaps else ''}.")

    state: CheckState = "not tested"
    if by_use[Use.RELIED_ON]:
        state = "flagged"
    elif by_use[Use.UNSURE] or by_use[Use.UPSET]:
        state = "unsure"
    elif is_tested:
        state = "partly tested" if gaps else "clear"
    return Check(model, kind, state, findings, gaps)


def _followed(swap: Swap) -> float:
    return swap.swapped.share(swap.swapped.follows)


def _with_flips(audit: AuditRecord, cell: Cell, briefly: bool) -> str:
    answers = swap_of(cell).swapped
    count = f"{answers.follows.sum():,} of {answers.right:,}"
    return f"{cue_in_class(audit, cell)} ({count if briefly else f'it turns {count} right answers'})"


def _default_check(audit: AuditRecord, model: str) -> Check:
    test = audit.defaults.get(model)
    if test is None:
        assert audit.default_obstacle is not None
        return Check(model, Kind.DEFAULT, "not tested", [], [f"Not tested: {obstacle_words(audit.default_obstacle)}"])
    if not test.is_default:
        return Check(
            model, Kind.DEFAULT, "clear", ["No one class is given to every sort of input that shows nothing."], []
        )
    name = class_name(audit, test.leader)
    findings = [f"The answer is {name} for {count_led(test)} inputs that show nothing, so expect it for damaged ones."]
    pushed = (cell for cell in audit.cells if cell.of_class.model == model and cell.effect.is_clear)
    if edits := list(dict.fromkeys(cell.name for cell in pushed if audit.falls_to_default(cell))):
        findings.append(
            f"Taking out {listed(edits, 'or')} also sends answers to {name}, so that is no finding of its own."
        )
    return Check(model, Kind.DEFAULT, "found", findings, [])


def check_title(audit: AuditRecord, check: Check) -> str:
    return KIND_NAMES[check.kind] + (f", in {check.model}" if len(audit.models) > 1 else "")
