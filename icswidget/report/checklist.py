"""An audit's checklist: for every kind of cue, what was flagged, what was clear, and what was not tested."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from icswidget.auditing.flags import Use, use_of
from icswidget.auditing.records import AuditRecord, Cell, ClassRecord
from icswidget.cues.answers import Swap
from icswidget.cues.cue import Kind
from icswidget.cues.default_class import Emptiness
from icswidget.cues.finders import CUE_FINDERS
from icswidget.cues.obstacles import Obstacle
from icswidget.cues.survey import FEWEST_CONTRASTED
from icswidget.report.cues import class_name, count_led, cue_in_class, distinct_swaps, swap_of
from icswidget.report.notes import Wordings, note_sentence
from icswidget.support.wording import first_few, listed

KIND_NAMES = {Kind.SURROUNDINGS: "Surroundings", Kind.MARK: "Marks", Kind.STYLE: "Style", Kind.DEFAULT: "Default class"}
EMPTY_NAMES = {
    Emptiness.BLANK: "blank",
    Emptiness.NOISE: "noise",
    Emptiness.SCRAMBLED: "scrambled",
    Emptiness.NO_SUBJECT: "middle gone",
}
STYLE_WORDS = "tone, colour, blur, sharpening, noise, regular bands, compression, vignetting, bars, size and aspect"
_NONE_FOUND = {
    Kind.SURROUNDINGS: "No class has surroundings of its own",
    Kind.MARK: "No watermark, stamp, ink or tag was found that goes with a class",
    Kind.STYLE: f"The classes are alike in {STYLE_WORDS}",
}
_OBSTACLES: Wordings = {
    Obstacle.NOT_PICTURES: "these examples are not single pictures.",
    Obstacle.ODD_CHANNELS: "the pictures have {channels} channels, and are neither grey nor RGB.",
    Obstacle.NO_OTHER_CLASS: "there is only one class here, and a cue is what differs between classes.",
    Obstacle.TOO_FEW_TO_CONTRAST: (
        f"there are too few examples. It takes {FEWEST_CONTRASTED} different ones in the class and as many outside it."
    ),
    Obstacle.MIXED_SIZES: "the pictures reach the model in mixed sizes. Resize them all alike in preprocess.",
    Obstacle.NO_LAYER: "the model has no layer whose positions show where the subject is.",
    Obstacle.EDGES_HIDDEN: "bars or dark corners hide the edges, by which a subject is told from what is around it.",
    Obstacle.NO_SUBJECT: "no subject could be found that stands out from its surroundings.",
    Obstacle.FEW_RIGHT: "the model gets too few of the held-out examples right.",
    Obstacle.CONTROL_FAILS: "even the control, which should mean nothing, turns too many right answers wrong.",
    Obstacle.CUE_FAILED: "it failed. {cause}",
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


def checklist(audit: AuditRecord) -> list[Check]:
    """It is empty for examples that are not pictures, which have none of these cues."""
    obstacles = [obstacle for of_class in audit.classes for obstacle in of_class.obstacles.values()]
    kinds = {obstacle.kind for obstacle in obstacles}
    first = audit.classes[0].concepts.previews[0] if Obstacle.NOT_IN_FILE in kinds else None
    if Obstacle.NOT_PICTURES in kinds or (first is not None and "image" not in first):
        return []
    checks = []
    for model in audit.models:
        classes = [of_class for of_class in audit.classes if of_class.model == model]
        checks += [_check(audit, model, classes, kind) for kind in CUE_FINDERS]
        checks.append(_default_check(audit, model))
    return checks


def _gaps(audit: AuditRecord, classes: Sequence[ClassRecord], kind: Kind) -> Iterator[str]:
    by_reason: defaultdict[str, list[str]] = defaultdict(list)
    for of_class in classes:
        if kind in of_class.obstacles:
            by_reason[note_sentence(of_class.obstacles[kind], _OBSTACLES)].append(class_name(audit, of_class.target))
    left_out = sorted({*audit.examples["label"].tolist()} - {of_class.target for of_class in classes})
    if left_out:
        by_reason[note_sentence(Obstacle.TOO_FEW_TO_CONTRAST.of(), _OBSTACLES)] += [
            class_name(audit, t) for t in left_out
        ]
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
    for cell in distinct_swaps(sorted(cells, key=lambda cell: -_followed(swap_of(cell)))):
        by_use[use_of(cell, audit.rules)].append(cell)

    def named(use: Use) -> str:
        return first_few([_with_flips(audit, cell) for cell in by_use[use]])

    findings = []
    if by_use[Use.RELIED_ON]:
        findings.append(f"The model relies on {named(Use.RELIED_ON)}.")
    if by_use[Use.UNSURE]:
        findings.append(f"It may rely on {named(Use.UNSURE)}, but the evidence is too weak for a flag.")
    if by_use[Use.UPSET]:
        findings.append(
            "Swapping these upsets many answers, but turns few to the cue's class, which may be mere damage to the "
            f"pictures: {named(Use.UPSET)}."
        )
    if by_use[Use.IGNORED]:
        findings.append(f"These go with a class, and the model ignores them or nearly so: {named(Use.IGNORED)}.")
    gaps = list(_gaps(audit, classes, kind))
    is_tested = bool(cells) or any(kind not in of_class.obstacles for of_class in classes)
    if is_tested and not cells:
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


def _with_flips(audit: AuditRecord, cell: Cell) -> str:
    answers = swap_of(cell).swapped
    return f"{cue_in_class(audit, cell)} (it turns {answers.follows.sum():,} of {answers.right:,} right answers)"


def _default_check(audit: AuditRecord, model: str) -> Check:
    test = audit.defaults.get(model)
    if test is None:
        assert audit.default_obstacle is not None
        return Check(
            model, Kind.DEFAULT, "not tested", [], [f"Not tested: {note_sentence(audit.default_obstacle, _OBSTACLES)}"]
        )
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
