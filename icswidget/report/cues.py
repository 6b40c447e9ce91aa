"""An audit's flagged cues and its default class, in words."""

from collections.abc import Iterable

from icswidget.auditing.records import AuditRecord, Cell
from icswidget.cues.answers import Swap
from icswidget.cues.cue import Kind
from icswidget.cues.default_class import DefaultTest
from icswidget.support.wording import class_words, listed, model_words, plural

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


def class_name(audit: AuditRecord, target: int) -> str:
    return class_words(audit.class_names[target])


def swap_of(cell: Cell) -> Swap:
    assert cell.test.swap is not None
    return cell.test.swap


def _what_was_done(audit: AuditRecord, swap: Swap) -> str:
    cue = swap.cue
    name = class_name(audit, cue.target)
    is_own = swap.swapped.labels == cue.target
    own, others = int(is_own.sum()), int((~is_own).sum())
    if not own:
        return f"Giving {cue.name} to {plural(others, 'example')} of other classes"
    if not others:
        return f"Taking {cue.name} from {plural(own, 'example')} of {name}"
    return f"Swapping {cue.name} between {plural(own, 'example')} of {name} and {others:,} of other classes"


def flag_reading(audit: AuditRecord, cell: Cell) -> str:
    swap = swap_of(cell)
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
        f"Look at the pictures, and decide whether {class_name(audit, cell.of_class.target)} should depend on this. "
        f"If not, {_REMEDIES[cell.kind]}."
    )


def distinct_swaps(cells: Iterable[Cell]) -> list[Cell]:
    """With two classes, the surroundings of one and of the other are the same swap."""
    first: dict[object, Cell] = {}
    for cell in cells:
        examples = frozenset(swap_of(cell).swapped.examples.tolist())
        first.setdefault(examples if cell.kind is Kind.SURROUNDINGS else cell, cell)
    return list(first.values())


def flags_of(audit: AuditRecord, model: str) -> list[Cell]:
    """List one model's flagged cues, with the most important first."""
    cells = (audit.cell(finding) for finding in audit.findings if finding.shortcut)
    return distinct_swaps(cell for cell in cells if cell.test.swap and cell.of_class.model == model)


def cue_in_class(audit: AuditRecord, cell: Cell) -> str:
    """A style's name does not hold its class, as the others' do."""
    return f"{cell.name} in {class_name(audit, cell.of_class.target)}" if cell.kind is Kind.STYLE else cell.name


def default_reading(audit: AuditRecord, model: str) -> str:
    test = audit.defaults[model]
    sorts = ["blank pictures", "noise", "scrambled pictures", "its own examples with their middle gone"]
    return (
        f"{_in_model(audit, model)}{class_name(audit, test.leader)} is the default class: it is the answer for "
        f"{count_led(test)} inputs that show nothing ({listed(sorts[: len(test.inputs)])}). "
        "It needs no evidence, so expect it for damaged or unfamiliar inputs."
    )


def _in_model(audit: AuditRecord, model: str) -> str:
    return f"In {model_words(model)}, " if len(audit.models) > 1 else "For this model, "


def count_led(test: DefaultTest) -> str:
    led = sum((inputs.answers == test.leader).sum() for inputs in test.inputs)
    return f"{led} of {sum(len(inputs.answers) for inputs in test.inputs)}"
