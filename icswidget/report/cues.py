"""An audit's cues in words: each flag, and the checklist of every kind."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from icswidget.auditing.flags import Use, use_of
from icswidget.auditing.records import AuditRecord, Cell, ClassRecord
from icswidget.cues.answers import Swap
from icswidget.cues.cue import Kind
from icswidget.cues.default_class import DefaultTest, Emptiness
from icswidget.cues.finders import CUE_FINDERS
from icswidget.cues.obstacles import Obstacle
from icswidget.cues.survey import FEWEST_CONTRASTED
from icswidget.report.notes import Wordings, note_sentence
from icswidget.support.wording import class_words, first_few, listed, model_words, plural

KIND_NAMES = {Kind.SURROUNDINGS: "Surroundings", Kind.MARK: "Marks", Kind.STYLE: "Style", Kind.DEFAULT: "Default class"}
EMPTY_NAMES = {
    Emptiness.BLANK: "blank",
    Emptiness.NOISE: "noise",
    Emptiness.SCRAMBLED: "scrambled",
    Emptiness.NO_SUBJECT: "middle gone",
}
_NONE_FOUND = {
    Kind.SURROUNDINGS: "No class has surroundings of its own",
    Kind.MARK: "No watermark, stamp, ink or tag was found that goes with a class",
    Kind.STYLE: "No class differs in tone, colour, sharpness, noise, compression, vignetting, bars or size",
}
_CONTROLS = {
    Kind.SURROUNDINGS: "the surroundings come from the example's own class",
    Kind.MARK: "another patch is moved instead",
    Kind.STYLE: "each class is moved further its own way",
}
_REMEDIES = {
    Kind.SURROUNDINGS: "train on more examples of each class in other places",
    Kind.MARK: "remove the mark from the training pictures, or put it on every class",
    Kind.STYLE: "prepare every class's pictures in the same way, or vary this at random in training",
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


def _class_name(audit: AuditRecord, target: int) -> str:
    return class_words(audit.class_names[target])


def _swap_of(cell: Cell) -> Swap:
    assert cell.test.swap is not None
    return cell.test.swap


def _what_was_done(audit: AuditRecord, swap: Swap) -> str:
    cue = swap.cue
    name = _class_name(audit, cue.target)
    is_own = swap.swapped.labels == cue.target
    own, others = int(is_own.sum()), int((~is_own).sum())
    if not own:
        return f"Giving {cue.name} to {plural(others, 'example')} of other classes"
    if not others:
        return f"Taking {cue.name} from {plural(own, 'example')} of {name}"
    return f"Swapping {cue.name} between {plural(own, 'example')} of {name} and {others:,} of other classes"


def flag_reading(audit: AuditRecord, cell: Cell) -> str:
    swap = _swap_of(cell)
    given, swapped = swap.accuracy
    answers, control = swap.swapped, swap.control
    assert control is not None
    return (
        f"{_what_was_done(audit, swap)} takes their accuracy from {given:.0%} to {swapped:.0%}. "
        f"Of {answers.right:,} right answers, {answers.flips.sum():,} go wrong, "
        f"against {control.flips.sum():,} of {control.right:,} when {_CONTROLS[cell.kind]}."
    )


def remedy(audit: AuditRecord, cell: Cell) -> str:
    return (
        f"Look at the pictures, and decide whether {_class_name(audit, cell.of_class.target)} should depend on this. "
        f"If not, {_REMEDIES[cell.kind]}."
    )


def _distinct(cells: Iterable[Cell]) -> list[Cell]:
    """With two classes, the surroundings of one and of the other are the same swap."""
    first: dict[object, Cell] = {}
    for cell in cells:
        examples = frozenset(_swap_of(cell).swapped.examples.tolist())
        first.setdefault(examples if cell.kind is Kind.SURROUNDINGS else cell, cell)
    return list(first.values())


def flags_of(audit: AuditRecord, model: str) -> list[Cell]:
    """List one model's flagged cues, with the most important first."""
    cells = (audit.cell(finding) for finding in audit.findings if finding.shortcut)
    return _distinct(cell for cell in cells if cell.test.swap and cell.of_class.model == model)


def cue_in_class(audit: AuditRecord, cell: Cell) -> str:
    """A style's name does not hold its class, as the others' do."""
    return f"{cell.name} in {_class_name(audit, cell.of_class.target)}" if cell.kind is Kind.STYLE else cell.name


def default_reading(audit: AuditRecord, model: str) -> str:
    test = audit.defaults[model]
    sorts = ["blank pictures", "noise", "scrambled pictures", "its own examples with their middle gone"]
    return (
        f"{_in_model(audit, model)}{_class_name(audit, test.leader)} is the default class: it is the answer for "
        f"{_count_led(test)} inputs that show nothing ({listed(sorts[: len(test.inputs)])}). "
        "It needs no evidence, so expect it for damaged or unfamiliar inputs."
    )


def _in_model(audit: AuditRecord, model: str) -> str:
    return f"In {model_words(model)}, " if len(audit.models) > 1 else "For this model, "


def _count_led(test: DefaultTest) -> str:
    led = sum((inputs.answers == test.leader).sum() for inputs in test.inputs)
    return f"{led} of {sum(len(inputs.answers) for inputs in test.inputs)}"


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
            by_reason[note_sentence(of_class.obstacles[kind], _OBSTACLES)].append(_class_name(audit, of_class.target))
    left_out = sorted({*audit.examples["label"].tolist()} - {of_class.target for of_class in classes})
    if left_out:
        by_reason[note_sentence(Obstacle.TOO_FEW_TO_CONTRAST.of(), _OBSTACLES)] += [
            _class_name(audit, t) for t in left_out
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
    for cell in _distinct(sorted(cells, key=lambda cell: -_followed(_swap_of(cell)))):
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
            f"Swapping {named(Use.UPSET)} turns many answers wrong, but few of them follow the cue. "
            "That may be mere damage to the pictures."
        )
    if by_use[Use.IGNORED]:
        findings.append(f"The data has {named(Use.IGNORED)}, which the model ignores or nearly so.")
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
    answers = _swap_of(cell).swapped
    return f"{cue_in_class(audit, cell)} (followed by {answers.follows.sum():,} of {answers.right:,} right answers)"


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
    name = _class_name(audit, test.leader)
    findings = [f"The answer is {name} for {_count_led(test)} inputs that show nothing, so expect it for damaged ones."]
    pushed = (cell for cell in audit.cells if cell.of_class.model == model and cell.effect.is_clear)
    if edits := list(dict.fromkeys(cell.name for cell in pushed if audit.falls_to_default(cell))):
        findings.append(
            f"Taking out {listed(edits, 'or')} also sends answers to {name}, so that is no finding of its own."
        )
    return Check(model, Kind.DEFAULT, "found", findings, [])


def check_title(audit: AuditRecord, check: Check) -> str:
    return KIND_NAMES[check.kind] + (f", in {check.model}" if len(audit.models) > 1 else "")
