"""Opening a saved result of any kind."""

from collections.abc import Callable
from typing import Any

from icswidget.api.intervention_result import InterventionResult, restore_intervention
from icswidget.api.revel_result import RevelResult, open_revel_result
from icswidget.api.score_quiz import QuizResult
from icswidget.auditing.result import AuditResult, restore_audit
from icswidget.cav.result import ConceptResult, restore_result
from icswidget.discovery.result import Discovery
from icswidget.storage import files
from icswidget.storage.audit import AUDIT
from icswidget.storage.concept_result import CONCEPT_RESULT, DISCOVERY
from icswidget.storage.effects import INTERVENTION
from icswidget.storage.files import FileKind, PathLike
from icswidget.storage.quiz import QUIZ
from icswidget.storage.revel_result import REVEL_RESULT

Result = AuditResult | ConceptResult | Discovery | InterventionResult | QuizResult | RevelResult


def load(path: PathLike) -> Result:
    """Open a saved result of any kind. No model is needed, and nothing in the file is run.

    To open a saved explainer, call `ics.ConceptExplainer.load` instead.

    Args:
        path: A file that a result's `save` wrote.

    Returns:
        The result that was saved: an `AuditResult`, a `ConceptResult`, a `Discovery`, an `InterventionResult`, a
        `QuizResult` or a `revel.RevelResult`.

    Example:
        >>> ics.intervene(model, "photos/zebra", {"colour": ics.edits.Greyscale()}, preprocess=processor).save("a.ics")
        >>> ics.load("a.ics").summary
    """
    builders: dict[FileKind[Any], Callable[[Any], Result]] = {
        AUDIT: restore_audit,
        CONCEPT_RESULT: restore_result,
        DISCOVERY: lambda saved: Discovery(restore_result(saved)),
        INTERVENTION: restore_intervention,
        QUIZ: QuizResult,
        REVEL_RESULT: open_revel_result,
    }
    return files.load(path, builders, "Open an explainer with ics.ConceptExplainer.load(path, model).")
