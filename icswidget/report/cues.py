"""An audit's cues and its default class, in words."""

import re
from collections.abc import Iterable

from icswidget.auditing.records import AuditRecord, Cell
from icswidget.cues.answers import Swap
from icswidget.cues.columns import ColumnCue, MissingCue
from icswidget.cues.cue import Cue, Kind
from icswidget.cues.default_class import DefaultTest
from icswidget.cues.finders import TEXT_KINDS
from icswidget.cues.formats import FormatCue
from icswidget.cues.markers import Marker, Relation, Shares
from icswidget.cues.phrases import PhraseCue
from icswidget.support.wording import capitalised, class_words, first_few, listed, model_words, plural

_PHRASE_LETTERS = 60
_LISTED = 3  # values of a column
_CONTROLS = {
    Kind.SURROUNDINGS: "the surroundings come from the example's own class",
    Kind.MARK: "another patch is moved instead",
    Kind.STYLE: "each class is moved further its own way",
    Kind.PHRASE: "as many other words are moved instead",
    Kind.FORMAT: "each class is moved further its own way",
    Kind.COLUMN: "the values come from the row's own class",
}


def class_name(audit: AuditRecord, target: int) -> str:
    return class_words(audit.class_names[target], audit.class_names)


def swap_of(cell: Cell) -> Swap:
    assert cell.test.swap is not None
    return cell.test.swap


def cue_words(cue: Cue) -> str:
    """Name a cue as it stands in a sentence."""
    if isinstance(cue, ColumnCue) and cue.others:
        return f"the columns {cue.name}"
    if isinstance(cue, ColumnCue):
        return cue.column if re.fullmatch(r"column \d+", cue.column) else f"the column \u201c{cue.column}\u201d"
    if not isinstance(cue, PhraseCue):
        return cue.name
    form = cue.run.outline
    short = form if len(form) <= _PHRASE_LETTERS else f"{form[:_PHRASE_LETTERS].rstrip()}\u2026"
    return f"\u201c{short}\u201d" + (f" (in {cue.field})" if cue.name.endswith(f"(in {cue.field})") else "")


def _values(marker: Marker) -> str:
    if marker.relation is Relation.AMONG:
        return listed(marker.values, "or") if len(marker.values) <= _LISTED else f"one of {first_few(marker.values)}"
    return " ".join([marker.relation, *marker.values])


def held_words(cell: Cell) -> str:
    """Name a cue as something that an example has or lacks."""
    cue = swap_of(cell).cue
    if isinstance(cue, ColumnCue) and cue.marker:
        is_listed = cue.marker.relation is Relation.AMONG and len(cue.marker.values) <= _LISTED
        return f"{cue.column} {'= ' * is_listed}{_values(cue.marker)}"
    return cue_words(cue)


def _what_was_done(audit: AuditRecord, swap: Swap) -> str:
    cue = swap.cue
    name = class_name(audit, cue.target)
    is_own = swap.swapped.labels == cue.target
    own, others = int(is_own.sum()), int((~is_own).sum())
    if not own:
        return f"Giving {cue_words(cue)} to {plural(others, 'example')} of other classes"
    if not others:
        return f"Taking {cue_words(cue)} from {plural(own, 'example')} of {name}"
    return f"Swapping {cue_words(cue)} between {plural(own, 'example')} of {name} and {others:,} of other classes"


def _how_common(audit: AuditRecord, cue: Cue) -> str | None:
    """Say how it goes with its class."""

    def among(shares: Shares, target: int) -> str:
        name = class_name(audit, target)
        return f"{shares.inside:.0%} of the examples of {name}, and {shares.outside:.0%} of the others"

    if isinstance(cue, PhraseCue):
        place = {0.0: " at the start of", 1.0: " at the end of"}.get(cue.run.place, " in")
        return f"It stands{place} {among(cue.shares, cue.target)}."
    if isinstance(cue, FormatCue):
        inside, outside, having, lacking = cue.marker.shares
        shares = Shares(1 - outside, 1 - inside, lacking, having) if cue.lacking else cue.marker.shares
        return f"That holds for {among(shares, cue.target)}."
    if isinstance(cue, MissingCue):
        return f"It is missing in {among(cue.shares, cue.target)}."
    if isinstance(cue, ColumnCue) and cue.others:
        return "Each of them gives a class away, so the model can do without any one."
    if isinstance(cue, ColumnCue) and cue.marker:
        return f"It is {_values(cue.marker)} in {among(cue.marker.shares, cue.marked)}."
    return None


def _why(audit: AuditRecord, cell: Cell) -> str | None:
    """Say why a cue has a flag or has none, where its flips do not show that."""
    swap = swap_of(cell)
    if cell.test.is_typical and isinstance(swap.cue, ColumnCue) and not swap.cue.others:
        return "So it gives that class away." if swap.cue.gives_away else "It alone decides most of the answers."
    if cell.kind is Kind.PHRASE and swap.cue.is_subject:
        return "It reads as a part of the subject, and not as a signature or a tag, so it gets no flag."
    if cell.kind in TEXT_KINDS and swap.flipped < audit.rules.least_flipped / 2:
        return "The model hardly uses it."
    return None


def swap_sentence(audit: AuditRecord, cell: Cell) -> str:
    swap = swap_of(cell)
    given, swapped = swap.accuracy
    return f"{_what_was_done(audit, swap)} takes their accuracy from {given:.0%} to {swapped:.0%}."


def cue_sentences(audit: AuditRecord, cell: Cell) -> list[str | None]:
    swap = swap_of(cell)
    answers, control = swap.swapped, swap.control
    assert control is not None
    return [
        swap_sentence(audit, cell),
        f"Of {answers.right:,} right answers, {answers.flips.sum():,} go wrong, "
        f"against {control.flips.sum():,} of {control.right:,} when {_CONTROLS[cell.kind]}.",
        _how_common(audit, swap.cue),
        _why(audit, cell),
    ]


def cue_title(audit: AuditRecord, cell: Cell) -> str:
    """A column has values in every row, so no one answer is said to rest on it."""
    swap = swap_of(cell)
    cue = swap.cue
    answer = f"\u201c{class_name(audit, cue.target)}\u201d"
    is_large = cell.test.is_typical or swap.swapped.share(swap.swapped.flips) >= audit.rules.large
    if isinstance(cue, ColumnCue):
        if cell.test.is_typical:
            return f"{capitalised(cue_words(cue))} may leak the answer"
        return f"The answers {'rest' if is_large else 'lean a little'} on {cue_words(cue)}"
    what = {Kind.SURROUNDINGS: "the surroundings", Kind.MARK: "a mark"}.get(cell.kind, cue_words(cue))
    return f"The answer {answer} {'rests' if is_large else 'leans a little'} on {what}"


def distinct_swaps(cells: Iterable[Cell]) -> list[Cell]:
    """With two classes, the surroundings of one and of the other are the same swap. So is a column in any class."""
    first: dict[object, Cell] = {}
    for cell in cells:
        if isinstance(swap_of(cell).cue, ColumnCue):
            first.setdefault(cell.name, cell)
            continue
        examples = frozenset(swap_of(cell).swapped.examples.tolist())
        first.setdefault(examples if cell.kind is Kind.SURROUNDINGS else cell, cell)
    return list(first.values())


def flags_of(audit: AuditRecord, model: str) -> list[Cell]:
    """List one model's flagged cues, with the most important first."""
    cells = (audit.cell(finding) for finding in audit.findings if finding.shortcut)
    return distinct_swaps(cell for cell in cells if cell.test.swap and cell.of_class.model == model)


def cue_in_class(audit: AuditRecord, cell: Cell) -> str:
    """A mark's name holds its class, and a column is every class's."""
    cue = swap_of(cell).cue
    if cell.kind in (Kind.MARK, Kind.SURROUNDINGS) or isinstance(cue, ColumnCue):
        return cue_words(cue)
    return f"{cue_words(cue)} {'for' if isinstance(cue, MissingCue) else 'in'} {class_name(audit, cue.target)}"


def in_model(audit: AuditRecord, model: str, sentence: str) -> str:
    """Start a sentence, with its model if there are two."""
    return f"In {model_words(model)}, {sentence}" if len(audit.models) > 1 else capitalised(sentence)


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
