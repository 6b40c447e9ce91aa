"""What an audit's first screen draws of its cues: the accuracies, the examples before and after, and the checklist."""

import re
from difflib import SequenceMatcher

from icswidget.auditing.records import AuditRecord, Cell
from icswidget.cues.cue import Kind
from icswidget.data.display import Preview
from icswidget.report.checklist import EMPTY_NAMES, Check, check_title, checklist
from icswidget.report.cues import cue_in_class, flags_of, swap_of
from icswidget.support.wording import class_words, plural
from icswidget.widgets.audit import protocol

_MOST_BARS = 8  # of flags, for each model

Pieces = list[tuple[str, bool]]


def accuracy_bars(audit: AuditRecord) -> list[protocol.AccuracyBar]:
    """There are none unless a cue is flagged, since the headline has the accuracy as given."""
    flags = {model: flags_of(audit, model) for model in audit.models}
    bars: list[protocol.AccuracyBar] = []
    for model in audit.models if any(flags.values()) else ():
        examples = audit.examples.loc[model]
        given = float((examples["label"] == examples["predicted"]).mean())
        label = f"{model}, as given" if len(flags) > 1 else "As given"
        bars.append(
            {"label": label, "accuracy": given, "given": None, "detail": plural(audit.example_count, "example")}
        )
        for cell in flags[model][:_MOST_BARS]:
            swap = swap_of(cell)
            given, swapped = swap.accuracy
            detail = f"from {given:.0%}, on {len(swap.swapped.examples):,}"
            label = f"With {cue_in_class(audit, cell)} swapped"
            bars.append({"label": label, "accuracy": swapped, "given": given, "detail": detail})
    return bars


def swapped_examples(audit: AuditRecord, cell: Cell) -> list[protocol.SwappedExample]:
    model = cell.of_class.model
    examples: list[protocol.SwappedExample] = []
    for shown in cell.test.swap.shown if cell.test.swap else ():
        label = shown.label
        home = audit.of_class(model, label)
        before, after = _pieces(shown.before, shown.after)
        examples.append(
            {
                "sheet": audit.classes.index(home) if home else None,
                "index": home.positions.tolist().index(shown.example) if home else 0,
                "name": shown.name,
                "before": _answered(audit, shown.before, before, shown.answers[0], label),
                "after": _answered(audit, shown.after, after, shown.answers[1], label),
            }
        )
    return examples


def _pieces(before: Preview, after: Preview) -> tuple[Pieces | None, Pieces | None]:
    """Split two versions of a text or of a cell into what they share and what they do not."""
    if "image" in before or ("text" not in before and "row" not in before):
        return None, None
    if "row" in before:
        old, new = (
            [piece for name, value in side["row"] for piece in ((f"{name} = ", False), (value, True))]
            for side in (before, after)
        )
        return old, new
    first, second = (re.findall(r"\w+|\W", side["text"]) for side in (before, after))
    old, new = [], []
    for change, start, end, new_start, new_end in SequenceMatcher(None, first, second, autojunk=False).get_opcodes():
        old.append(("".join(first[start:end]), change != "equal"))
        new.append(("".join(second[new_start:new_end]), change != "equal"))
    return [piece for piece in old if piece[0]], [piece for piece in new if piece[0]]


def _answered(
    audit: AuditRecord, preview: Preview, pieces: Pieces | None, answer: int, label: int
) -> protocol.Answered:
    name = class_words(audit.class_names[answer])
    return {"preview": preview, "pieces": pieces, "answer": name, "wrong": bool(answer != label)}


def check_lines(audit: AuditRecord) -> list[protocol.CheckLine]:
    return [_check_line(audit, check) for check in checklist(audit)]


def _check_line(audit: AuditRecord, check: Check) -> protocol.CheckLine:
    pictures = []
    if check.kind is Kind.DEFAULT and check.state == "found":
        pictures = [(EMPTY_NAMES[inputs.sort], inputs.shown) for inputs in audit.defaults[check.model].inputs]
    return {
        "title": check_title(audit, check),
        "state": check.state,
        "sentences": check.sentences,
        "pictures": pictures,
    }
