"""One class under audit: its examples, what each model says of them, and the concepts that each finds in them."""

import numpy as np

from icswidget.auditing.audited_model import AuditedModel
from icswidget.auditing.concept_tester import ConceptTester
from icswidget.auditing.plan import Plan
from icswidget.auditing.records import AuditCaveat
from icswidget.data.dataset import ChangedError
from icswidget.discovery.checking import Recipients
from icswidget.discovery.fitting import MIN_EXAMPLES, fit_dictionary
from icswidget.discovery.layer_choice import segmented_layer
from icswidget.discovery.masks import ConceptMasks
from icswidget.effects.effect import Outputs
from icswidget.effects.measure import Experiment
from icswidget.effects.result import Caveat
from icswidget.effects.runner import Runner

_RECIPIENTS = 40  # examples of other classes, to paste onto


class AuditedClass:
    """What a source of concepts to test may look at."""

    def __init__(self, plan: Plan, target: int) -> None:
        self.plan = plan
        self.target = target
        self.positions: list[int] = np.flatnonzero(plan.labels == target).tolist()
        self.examples = plan.examples.part(self.positions)
        self.outside = [index for index in plan.order if plan.labels[index] not in (target, -1)]
        self.limits: list[Caveat] = []  # what could not be done in this class
        # Concepts are found first, while the activations that they need are fresh in the cache.
        self.masks: dict[str, ConceptMasks] = {}  # by the model that they were found in
        for model in plan.models:
            self._discover(model)
        self.testers = [self._tester(model) for model in plan.models]

    def _discover(self, audited: AuditedModel) -> None:
        plan = self.plan
        if not plan.count or audited.obstacle or len(self.examples) < MIN_EXAMPLES:
            return
        try:
            layer = segmented_layer(audited.model, self.examples, audited.layer)
            dictionary = fit_dictionary(audited.model, layer, plan.count, plan.seed, plan.progress)
            masks = ConceptMasks.of(audited.model, dictionary, self.examples, plan.seed, plan.progress)
        except ChangedError:
            raise
        except ValueError as error:  # a bad example stops the audit when the model is run on it
            self.limits.append(AuditCaveat.NONE_FOUND.of(model=plan.name_among_two(audited), cause=str(error)))
        else:
            self.masks[audited.name] = masks

    def _tester(self, audited: AuditedModel) -> ConceptTester:
        plan = self.plan
        model = audited.model
        before = Outputs.of(audited.predict(self.examples), model.adapter, self.target)
        runner = Runner(model, cache=model.cache)
        experiment = Experiment(runner, self.examples, self.target, before, plan.options.rules(model), plan.seed)
        others = plan.examples.part(
            self.outside[:_RECIPIENTS] if (self.masks or plan.found) and not plan.has_pictures else []
        )
        outputs = experiment.outputs_of(audited.predict(others)) if len(others) else before.at([])
        recipients = Recipients(experiment.on(others, outputs), range(len(others)))
        return ConceptTester(plan, audited, self.positions, experiment, recipients)
