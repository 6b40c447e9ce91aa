"""Which concepts did a PyTorch classifier rely on, and should you believe LIME or SHAP?"""

from icswidget import datasets, edits, revel
from icswidget.auditing.result import AuditResult
from icswidget.concepts.annotations import Annotations
from icswidget.concepts.baselines.removal import ConceptForgetting
from icswidget.concepts.contrast import counterfactual_effect, model_contrast
from icswidget.concepts.discovery.discovering import discover
from icswidget.concepts.discovery.result import Discovery
from icswidget.concepts.explainer import ConceptExplainer
from icswidget.concepts.phrases.phrase import Phrase
from icswidget.concepts.result import ConceptResult
from icswidget.concepts.sources.probed import Concept
from icswidget.edits.base import Edit
from icswidget.effects.intervention import intervene
from icswidget.effects.result import InterventionResult
from icswidget.inputs.reading import Texts
from icswidget.models.listing import list_layers
from icswidget.quizzing.result import QuizResult, score_quiz
from icswidget.saved import load
from icswidget.widgets.audit.widget import AuditWidget, audit
from icswidget.widgets.concepts.widget import ConceptWidget, explore
from icswidget.widgets.quiz.widget import QuizWidget, quiz
from icswidget.widgets.revel.widget import RevelWidget, compare

__all__ = [
    "Annotations",
    "AuditResult",
    "AuditWidget",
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
    "RevelWidget",
    "Texts",
    "audit",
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
    "revel",
    "score_quiz",
]
