"""Opening a saved result of any kind."""

from collections.abc import Callable
from typing import Any

from icswidget.api.audit_result import AuditResult
from icswidget.api.check import CheckResult
from icswidget.api.concept_result import ConceptResult
from icswidget.api.discover import Discovery
from icswidget.api.intervene import InterventionResult
from icswidget.api.repair import RepairResult
from icswidget.api.revel_result import RevelResult, open_revel_result
from icswidget.api.score_quiz import QuizResult
from icswidget.api.shortcuts import Shortcuts
from icswidget.storage import files
from icswidget.storage.audit import AUDIT
from icswidget.storage.comparison import REVEL_RESULT
from icswidget.storage.concepts import CONCEPT_RESULT, DISCOVERY, INTERVENTION
from icswidget.storage.files import FileKind, PathLike
from icswidget.storage.quiz import QUIZ
from icswidget.storage.repairs import CHECK, REPAIR, SHORTCUTS

AnyResult = (
    AuditResult
    | CheckResult
    | ConceptResult
    | Discovery
    | InterventionResult
    | QuizResult
    | RepairResult
    | RevelResult
    | Shortcuts
)


def load(path: PathLike) -> AnyResult:
    """Open a saved result of any kind. No model is needed, and nothing in the file is run.

    To open a saved explainer, call `ics.ConceptExplainer.load` instead.

    Args:
        path: A file that a result's `save` wrote.

    Returns:
        The result that was saved: an `AuditResult`, a `CheckResult`, a `ConceptResult`, a `Discovery`, an
        `InterventionResult`, a `QuizResult`, a `RepairResult`, a `revel.RevelResult` or `Shortcuts`.

    Example:
        >>> ics.intervene(model, "photos/zebra", {"colour": ics.edits.Greyscale()}, preprocess=processor).save("a.ics")
        >>> ics.load("a.ics").summary
    """
    builders: dict[FileKind[Any], Callable[[Any], AnyResult]] = {
        AUDIT: AuditResult,
        CHECK: CheckResult,
        CONCEPT_RESULT: ConceptResult,
        DISCOVERY: Discovery,
        INTERVENTION: InterventionResult,
        QUIZ: QuizResult,
        REPAIR: RepairResult,
        REVEL_RESULT: open_revel_result,
        SHORTCUTS: Shortcuts,
    }
    return files.load(path, builders, "Open an explainer with ics.ConceptExplainer.load(path, model).")
