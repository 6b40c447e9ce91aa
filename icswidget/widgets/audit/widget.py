"""The audit widget."""

from typing import Any, Unpack

from icswidget.api.audit_result import AuditResult
from icswidget.api.explainer import ConceptExplainer, FitOptions
from icswidget.auditing.auditor import Auditor
from icswidget.support.checks import share_options
from icswidget.support.docstrings import with_shared_docs
from icswidget.widgets.audit import protocol
from icswidget.widgets.audit.snapshot import AuditSnapshot
from icswidget.widgets.base import Widget


class AuditWidget(Widget):
    """A widget that shows an audit's findings, its overview of all classes, and the model's mistakes.

    `ics.audit` returns one. Build one yourself to show a saved audit, for which no model is needed. It is displayed
    when it is the last line of a cell.

    Args:
        result: The `AuditResult` to show, from `ics.load` or from another widget's `result`.

    Attributes:
        result: The numbers on show, as an `AuditResult`.
        example: An audit has no selected example, so this is None.

    Example:
        >>> ics.audit(model, "val/", {"colour": ics.edits.Greyscale()}, preprocess=processor).result.save("audit.ics")
        >>> widget = ics.AuditWidget(ics.load("audit.ics"))
    """

    _title = "Model audit"
    _requests = protocol.REQUESTS

    def __init__(self, result: AuditResult, *, _first: AuditSnapshot | None = None) -> None:
        if not isinstance(result, AuditResult):
            raise TypeError("AuditWidget takes the result of an audit. For a model, call ics.audit.")
        self._open(_first or AuditSnapshot.of_result(result), None)

    @property
    def result(self) -> AuditResult:
        """The `AuditResult` that the widget shows, with its numbers as tables."""
        return self._shown.result


@with_shared_docs
def audit(
    model: Any,
    examples: Any,
    concepts: Any = None,
    labels: Any = None,
    *,
    groups: Any = None,
    n: int | None = None,
    thorough: bool = False,
    layer: Any = None,
    baseline: Any = "average_activation",
    steps: int | str = "auto",
    alpha: float = 0.05,
    correction: str | None = "holm",
    executor: Any = None,
    **options: Unpack[FitOptions],
) -> AuditWidget:
    """Audit a classifier on labelled examples: its possible shortcuts, what each class rests on, and the mistakes.

    Whatever goes with a class is swapped between the classes, and flagged if the model's answers follow it:
    surroundings, marks and styles in pictures, phrases and formats in texts, and the columns of a table. With no
    `concepts`, the ready-made edits are tried too, and some concepts are found in each class of a torch module. If you
    interrupt the cell, the finished classes are kept, and `refresh()` audits the rest.

    {about_effects}
    {about_ics}

    Args:
        model: Any classifier that `ics.intervene` takes, such as a torch module, a scikit-learn pipeline, boosted
            trees, an ONNX Runtime session or a function. A multi-label one is audited label by label. To compare two
            with the same classes, pass them by name, as in `{"old": a, "new": b}`. `preprocess`, `class_names`,
            `output`, `modality`, `batch_size`, `precision` and `layer` may then be dicts with the same names.
        examples: Labelled examples that the model was not trained on, best 40 or more of each class. Give a folder with
            a subfolder for each class, a dataset of (item, label) pairs, or any examples that `ics.explore` takes
            together with their `labels`.
        {concepts, labels}
        groups: A DataFrame or a Series with a row for each example, such as `people[["sex", "age_band"]]`. The accuracy
            of each class is counted for every value of each column, which the model need not see. For a table, the
            audit also says whether the model uses such a column directly, and which others stand in for it.
        n: How many concepts to find in each class, from 2 to 30; the default is six. Leave it out if you give
            `concepts`.
        thorough: Whether to test every cue, found concept and ready-made edit in full. By default, a test stops
            once its answer is clear. Concepts that you give are always tested in full.
        layer: The layer in which concepts are found, or at which those that you give are scored, as a name or a module.
            By default it is chosen for you.
        {baseline, steps, alpha, correction, executor}

    Keyword Args:
        {negatives, fit_options}

    Returns:
        An `AuditWidget`, which is displayed when it is the last line of a cell. Its `result` has the tables, and its
        `save_html(path)` writes the report.

    Example:
        >>> widget = ics.audit(model, "val/", preprocess=processor)
        >>> widget.result.findings
        >>> widget.save_html("audit.html")
    """
    for name in ("target", "versus"):
        if name in options:
            raise TypeError(f"An audit covers every class, and takes no {name}=. For one class, call ics.explore.")
    if "layers" in options:
        raise TypeError("An audit works at one layer. Pass it as layer=.")
    fitting = share_options(options, ConceptExplainer)[0]
    scoring = {"baseline": baseline, "steps": steps, "alpha": alpha, "correction": correction, "executor": executor}
    arguments = {**fitting, **scoring, "groups": groups, "n": n, "thorough": thorough, "layer": layer}
    first = AuditSnapshot.first(Auditor.of(model, examples, concepts, labels, arguments))
    return AuditWidget(first.result, _first=first)
