"""One class under audit: its examples, what each model says of them, and the concepts that each finds in them."""

from itertools import islice

from icswidget.auditing.audited_model import AuditedModel
from icswidget.auditing.concept_tester import ConceptTester
from icswidget.auditing.plan import Plan
from icswidget.auditing.records import AuditCaveat
from icswidget.data.dataset import ChangedError
from icswidget.discovery.checking import Recipients
from icswidget.discovery.fitting import MIN_EXAMPLES, fit_dictionary
from icswidget.discovery.layer_choice import segmented_layer
from icswidget.discovery.masks import ConceptMasks
from icswidget.effects.result import Caveat

_RECIPIENTS = 40  # examples of other classes, to paste onto


class AuditedClass:
    """What a source of concepts to test may look at."""

    def __init__(self, plan: Plan, target: int) -> None:
        self.plan = plan
        self.target = target
        self.positions: list[int] = plan.truth.members(target)
        self.examples = plan.examples.part(self.positions)
        self.limits: list[Caveat] = []  # what could not be done in this class
        # Concepts are found first, while the activations that they need are fresh in the cache.
        self.masks: dict[str, ConceptMasks] = {}  # by the model that they were found in
        for model in plan.models:
            self._discover(model)
        self.testers = [self._tester(model) for model in plan.models]

    def _discover(self, audited: AuditedModel) -> None:
        plan = self.plan
        model = audited.layered
        if not plan.count or model is None or audited.obstacle or len(self.examples) < MIN_EXAMPLES:
            return
        try:
            layer = segmented_layer(model, self.examples, audited.layer)
            dictionary = fit_dictionary(model, layer, plan.count, plan.seed, plan.progress)
            masks = ConceptMasks.of(model, dictionary, self.examples, plan.seed, plan.progress)
        except ChangedError:
            raise
        except ValueError as error:  # a bad example stops the audit when the model is run on it
            self.limits.append(AuditCaveat.NONE_FOUND.of(model=plan.name_among_two(audited), cause=str(error)))
        else:
            self.masks[audited.name] = masks

    def _tester(self, audited: AuditedModel) -> ConceptTester:
        plan = self.plan
        experiment = plan.experiment(audited, self.target, self.positions)
        classes = plan.truth.classes(self.target)
        outside = (index for index in plan.order if classes[index] not in (self.target, -1))
        others = list(islice(outside, _RECIPIENTS if plan.pastes and (self.masks or plan.found) else 0))
        onto = experiment.on(plan.examples.part([]), experiment.before.at([]))
        if others:
            onto = plan.experiment(audited, self.target, others)
        return ConceptTester(plan, audited, self.positions, experiment, Recipients(onto, range(len(others))))
