"""The audit widget."""

from typing import Any, Unpack

from icswidget.auditing.auditor import Auditor
from icswidget.auditing.result import AuditResult
from icswidget.concepts.explainer import ConceptExplainer, FitOptions
from icswidget.support.checks import share_options
from icswidget.widgets.audit import protocol
from icswidget.widgets.audit.snapshot import AuditSnapshot
from icswidget.widgets.base import Widget


class AuditWidget(Widget):
    """An audit's findings, overview and mistakes. `ics.audit` returns one; this also shows a result from `ics.load`."""

    _title = "Model audit"
    _requests = protocol.REQUESTS

    def __init__(self, result: AuditResult, *, _first: AuditSnapshot | None = None) -> None:
        if not isinstance(result, AuditResult):
            raise TypeError("AuditWidget takes the result of an audit. For a model, call ics.audit.")
        self._open(_first or AuditSnapshot.of_result(result), None)

    @property
    def result(self) -> AuditResult:
        """What the widget shows, as tables."""
        return self._shown.result


def audit(
    model: Any,
    examples: Any,
    concepts: Any = None,
    labels: Any = None,
    *,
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
    """Audit a classifier on labelled examples: what each class rests on, possible shortcuts, and the mistakes.

    `model` is a torch module, or two by name to compare them, as in `{"old": a, "new": b}`. With two, `preprocess`,
    `class_names`, `output`, `modality`, `batch_size` and `layer` may be dicts with the same names. `examples` is a
    folder with a subfolder for each class, or any other examples together with their `labels`. For a folder, `labels`
    may map the subfolders' names to classes.

    With no `concepts`, `n` of them (six by default) are found in each class, and the ready-made edits are tried beside
    them. To stay quick, some of those get only a first look, unless you pass `thorough=True`. Otherwise `concepts` is
    what `ics.explore` takes, as are the other options.

    It returns a widget. Its `result` has the tables, and its `save_html(path)` writes the report. If you interrupt the
    cell, the finished classes are kept, and the widget's `refresh()` audits the rest.

    For example, `ics.audit(model, "val/", preprocess=processor).save_html("audit.html")`.
    """
    for name in filter(options.__contains__, ("target", "versus")):
        raise TypeError(f"An audit covers every class, and takes no {name}=. For one class, call ics.explore.")
    if "layers" in options:
        raise TypeError("An audit works at one layer. Pass it as layer=.")
    fitting = share_options(options, ConceptExplainer)[0]
    scoring = {"baseline": baseline, "steps": steps, "alpha": alpha, "correction": correction, "executor": executor}
    first = AuditSnapshot.first(
        Auditor.of(
            model, examples, concepts, labels, {**fitting, **scoring, "n": n, "thorough": thorough, "layer": layer}
        )
    )
    return AuditWidget(first.result, _first=first)
