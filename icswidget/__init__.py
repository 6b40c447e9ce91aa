"""Which concepts did a PyTorch classifier rely on, and should you believe LIME or SHAP?

Most users need only `explore`, `audit` and `compare`, and after an audit `repair` and `check`. The public names are
those in the `__all__` of `icswidget` and of its modules `edits`, `revel` and `datasets`. The examples assume
`import icswidget as ics`. Press Shift-Tab on a name in Jupyter, or call `help` on it, to read its description there.

Bad input raises `ValueError`, `TypeError` or `FileNotFoundError`. In every table, a column that ends in `_low` or
`_high` is an end of a 95% interval, and `p_adjusted` is a p-value that is corrected for the number of tests.
"""

from icswidget import datasets, edits, revel
from icswidget.api.audit_result import AuditResult
from icswidget.api.check import CheckResult, check
from icswidget.api.concept_result import ConceptResult
from icswidget.api.contrast import counterfactual_effect, model_contrast
from icswidget.api.discover import Discovery, discover
from icswidget.api.explainer import ConceptExplainer
from icswidget.api.intervene import InterventionResult, intervene
from icswidget.api.list_layers import list_layers
from icswidget.api.loading import load
from icswidget.api.repair import RepairResult, repair
from icswidget.api.score_quiz import QuizResult, score_quiz
from icswidget.api.shortcuts import Shortcuts
from icswidget.cav.baselines.removal import ConceptForgetting
from icswidget.cav.definitions.annotated import Annotations
from icswidget.cav.definitions.phrased import Phrase
from icswidget.data.sources.reader import Texts
from icswidget.effects.concept import Concept
from icswidget.interventions.edits.base import Edit
from icswidget.widgets.audit.widget import AuditWidget, audit
from icswidget.widgets.concepts.widget import ConceptWidget, explore
from icswidget.widgets.quiz.widget import QuizWidget, quiz
from icswidget.widgets.revel.widget import RevelWidget, compare

__all__ = [
    "Annotations",
    "AuditResult",
    "AuditWidget",
    "CheckResult",
    "Concept",
    "ConceptExplainer",
    "ConceptForgetting",
    "ConceptResult",
    "ConceptWidget",
    "Discovery",
    "Edit",
    "InterventionResult",
    "Phrase",
    "QuizResult",
    "QuizWidget",
    "RepairResult",
    "RevelWidget",
    "Shortcuts",
    "Texts",
    "audit",
    "check",
    "compare",
    "counterfactual_effect",
    "datasets",
    "discover",
    "edits",
    "explore",
    "intervene",
    "list_layers",
    "load",
    "model_contrast",
    "quiz",
    "repair",
    "revel",
    "score_quiz",
]
