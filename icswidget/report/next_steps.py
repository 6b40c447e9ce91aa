"""What to do about a flag: the cure in the data, and the lines that repair the model and keep it mended."""

from icswidget.auditing.records import AuditRecord, Cell
from icswidget.cues.cue import Kind
from icswidget.cues.finders import PICTURE_KINDS
from icswidget.report.cues import class_name

_CURES = {
    Kind.SURROUNDINGS: "train on more examples of each class in other places",
    Kind.MARK: "remove the mark from the training pictures, or put it on every class",
    Kind.STYLE: "prepare every class's pictures in the same way, or vary this at random in training",
    Kind.PHRASE: "remove it from the training texts, or put it in every class",
    Kind.FORMAT: "clean every class's texts in the same way, and train again",
    Kind.ANNOTATION: "train on more examples of the class that lack it, and of other classes that have it",
}
_OTHER_CURE = "remove it from the training examples, or put it in every class"


def remedy(audit: AuditRecord, cell: Cell) -> str:
    if cell.kind is Kind.COLUMN:
        return (
            "Check that this is known before the outcome is, and is known in the same way when the model is in use. "
            "If not, drop the column and train again."
        )
    swap = cell.test.swap
    examples = "examples" if not swap else "pictures" if cell.kind in PICTURE_KINDS else "texts"
    name = class_name(audit, swap.cue.target if swap else cell.of_class.target)
    cure = _CURES.get(cell.kind, _OTHER_CURE)
    return f"Look at the {examples}, and decide whether {name} should depend on this. If not, {cure}."


def lines_to_copy(audit: AuditRecord, cell: Cell) -> str:
    """They repeat those of the audit's arguments that say how the model and the examples are read."""
    options = "".join(f", {name}={name}" for name in audit.options)
    lines = ["# Use your own names for the audit's widget and its arguments."]
    if cell.test.swap:
        lines.append("shortcuts = widget.result.shortcuts  # a dict, from which you can drop any that are fair")
    else:
        lines.append(f"shortcuts = {{{cell.name!r}: without_it}}  # your function, which takes it out of one example")
    if cell.of_class.model in audit.torch_models:
        lines += [f"mended = ics.repair(model, examples, shortcuts{options})", "print(mended)", "new = mended.model"]
        lines.append("# Other examples than the repair's make a fairer test, if you have them.")
    else:
        lines.append("new = retrained  # on the cured data, since only a PyTorch model can be repaired")
    if cell.kind is Kind.COLUMN:
        lines.append('# The new model must still take the column and ignore it, as with a ColumnTransformer\'s "drop".')
    lines += [
        f'both = ics.audit({{"old": model, "new": new}}, examples{options})',
        f"ics.check(new, examples, shortcuts{options}).require()  # for a test suite",
    ]
    return "\n".join(lines)
