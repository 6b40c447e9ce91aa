"""What an audit's first screen draws of its cues: the accuracies, the examples before and after, and the checklist."""

from icswidget.auditing.records import AuditRecord, Cell
from icswidget.cues.cue import Kind
from icswidget.data.display import Preview
from icswidget.report.checklist import EMPTY_NAMES, Check, check_title, checklist
from icswidget.report.cues import class_name, cue_in_class, flags_of, swap_of
from icswidget.support.wording import plural
from icswidget.widgets.audit import protocol
from icswidget.widgets.differences import Pieces, text_pieces

_MOST_BARS = 3  # of flags, for each model


def accuracy_bars(audit: AuditRecord) -> list[protocol.AccuracyBar]:
    flags = {model: flags_of(audit, model) for model in audit.models}
    bars: list[protocol.AccuracyBar] = []
    for model in audit.models:
        examples = audit.examples.loc[model]
        given = float((examples["label"] == examples["predicted"]).mean())
        label = f"Accuracy of {model}, as given" if len(flags) > 1 else "Accuracy as given"
        bars.append(
            {"label": label, "accuracy": given, "given": None, "detail": plural(audit.example_count, "example")}
        )
        for cell in flags[model][:_MOST_BARS]:
            swap = swap_of(cell)
            given, swapped = swap.accuracy
            detail = f"on {len(swap.swapped.examples):,} of them, which had {given:.0%}"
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
    return text_pieces(before["text"], after["text"])


def _answered(
    audit: AuditRecord, preview: Preview, pieces: Pieces | None, answer: int, label: int
) -> protocol.Answered:
    name = class_name(audit, answer)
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
