"""Every concept's effect, from the best evidence that there is for it: an edit or a region, annotations, or items."""

from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from icswidget.cav.adjusting import Regression
from icswidget.cav.bank import BankedConcept
from icswidget.cav.directions import Directions, Untested
from icswidget.cav.engine import Engine
from icswidget.cav.items import Items
from icswidget.cav.membership import membership
from icswidget.cav.presence import presence
from icswidget.cav.scores import ScoreAccumulator
from icswidget.cav.scoring import Scorer
from icswidget.data.attributes import Attribute, Attributes
from icswidget.data.dataset import ChangedError, Dataset
from icswidget.discovery.checking import STALE, Checker, ConceptMasks, about_classes
from icswidget.discovery.dictionary import Dictionary
from icswidget.discovery.finding import Finding, rank
from icswidget.effects.effect import Effect, corrected_together
from icswidget.effects.measuring import Measurer, Outputs, Passes
from icswidget.effects.sentences import Telling
from icswidget.interventions.edited import Edited, Editing
from icswidget.interventions.edits.base import Edit
from icswidget.interventions.edits.ready import ReadyMade
from icswidget.models.activations import ActivationExtractor
from icswidget.models.estimators import known_categories
from icswidget.support.progress import track
from icswidget.support.statistics import Array, t_test
from icswidget.support.wording import first_few, signed

_RESAMPLED = 500  # the most examples on which each resample of the items is tried
Measured = tuple[Finding | None, Effect]


def edited_examples(engine: Engine, examples: Dataset, but: Container[str] = ()) -> dict[str, Edited]:
    """By concept. It is quick, and is called before the long work so that an edit that cannot apply is met early."""
    preprocessor, found = engine.setup.preprocessor, {}
    for name, concept in engine.bank.concepts.items():
        if (edit := concept.definition.edit) and name not in but:
            editing = Editing(name, examples, preprocessor, known_categories(preprocessor.preprocess))
            concept.definition.require_made_for(editing)
            found[name] = edit._apply(editing)
            if not concept.definition.unasked:
                found[name].dataset.key(0)
    return found


def measurer_for(
    engine: Engine, logits: Callable[[Dataset], torch.Tensor], executor: Any, advance: Callable[[int], None]
) -> Measurer:
    network = engine.model.network
    rows = max(8, network.rows(network.probes[0]))
    passes = Passes(logits, uncached=engine.model.activations.logits)
    return Measurer(passes, network.adapter, network.preprocessor, rows, executor, engine.bank.fitting.seed, advance)


def _logits(activations: ActivationExtractor, layer: str, items: Dataset) -> torch.Tensor:
    return torch.stack(
        [record[layer].logits for _, records in activations.stream(items, [layer]) for record in records]
    )


@dataclass(eq=False)
class Estimator:
    """The effects that go with one tally."""

    engine: Engine
    dataset: Dataset
    scorer: Scorer
    tally: ScoreAccumulator
    edited: Mapping[str, Edited]
    surveys: Mapping[Dictionary, ConceptMasks]
    executor: Any
    paste_onto: Dataset | bool
    remembered: dict[tuple[Edit, int], Effect]  # of ready-made edits, by class, for this model and these examples
    findings: dict[str, Finding] = field(default_factory=dict)
    _done: dict[str, Effect] = field(default_factory=dict)
    _regressions: dict[tuple[Attributes, bool], Regression] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._reader, self._n = self.scorer.activations.network.adapter, len(self.tally.examples)
        self._raw = self._reader.kind == "raw"
        value, odds, predicted = map(self.tally.per_example, ("probability", "log_odds", "predicted"))
        self._before = Outputs(value, odds, predicted.astype(int))
        self._checked = {name: one for name, one in self.engine.bank.found.items() if one.dictionary in self.surveys}
        for name in self.engine.bank.concepts:
            self._done[name] = replace(Effect.missing("measured", self._n, "this is being measured."), p=1.0)
        for name, concept in self.engine.bank.found.items():
            if survey := self.surveys.get(concept.dictionary):
                self.findings[name], self._done[name] = survey.unchecked(concept, "this is being checked.")
            else:
                self._done[name] = Effect.missing("none", self._n, STALE)

    @property
    def effects(self) -> list[Effect]:
        """As far as they are known."""
        return list(self._done.values())

    def adopt(self, measured: Mapping[str, Measured]) -> None:
        for name, (finding, effect) in measured.items():
            self._done[name] = effect
            self.findings |= {name: finding} if finding else {}

    def run(self, step: Callable[[], None]) -> None:
        """`step` is called before each long piece of work."""
        self._check(step)
        self._measure(step)
        concepts = self.engine.bank.concepts
        with track("Estimating effects", len(concepts), self.engine.progress) as advance:
            for index, (name, concept) in enumerate(concepts.items()):
                if attribute := concept.definition.attribute:
                    self._done[name] = self._adjusted(index, concept, attribute)
                elif not concept.definition.edit and not concept.definition.found:
                    self._done[name] = self._unadjusted(index, self.scorer.directions[index])
                advance(1)

    def rank(self, telling: Telling, correction: str) -> None:
        """Sort the discovered concepts among themselves. The tally has nothing of theirs, so it still fits."""
        effects = dict(zip(self._done, corrected_together(self.effects, correction), strict=True))
        ranked = iter(sorted(self.findings, key=lambda name: rank(self.findings[name], effects[name], telling)))
        names = [next(ranked) if name in self.findings else name for name in self._done]
        self.engine = replace(self.engine, bank=self.engine.bank.only(names))
        self._done = {name: self._done[name] for name in names}

    def _check(self, step: Callable[[], None]) -> None:
        if not self._checked:
            return
        step()
        activations, surveys = self.scorer.activations, [self.surveys[one.dictionary] for one in self._checked.values()]
        passes = 2 * (1 + bool(self.paste_onto)) * sum(len(survey.held_out) for survey in surveys)
        with track("Checking the concepts", passes, self.engine.progress) as advance:
            activations.expect(passes + len(self.edited) * self._n)
            activations.prepare()
            measurer = measurer_for(self.engine, activations.logits, self.executor, advance)
            checker = Checker(self.engine.model, measurer, self._before, self.scorer.target)
            others = self.paste_onto if isinstance(self.paste_onto, Dataset) else None
            onto = checker.recipients(surveys[0].segmenter.dataset, others) if self.paste_onto else None
            for (name, concept), survey in zip(self._checked.items(), surveys, strict=True):
                self.findings[name], self._done[name] = checker.check(survey, concept, onto)
                step()

    def _measure(self, step: Callable[[], None]) -> None:
        engine, target = self.engine, self.scorer.target
        with track("Running the edits", self._n * len(self.edited), engine.progress and bool(self.edited)) as advance:
            logits = partial(_logits, self.scorer.activations, self.scorer.space.layer)
            measurer = measurer_for(engine, logits, self.executor, advance)
            for name, edited in self.edited.items():
                dataset = engine.bank.concepts[name].definition
                assert dataset.edit is not None
                try:
                    known = self.remembered.get((dataset.edit, target))
                    self._done[name] = known or measurer.measure(dataset.edit, edited, self._before, target)[0]
                except ValueError as error:
                    if not dataset.unasked or isinstance(error, ChangedError):
                        raise
                    self._done[name] = Effect.missing("none", self._n, f"this could not be measured. {error}")
                if isinstance(dataset.edit, ReadyMade):  # a function of the user's may change unseen
                    self.remembered[dataset.edit, target] = self._done[name]
                step()

    def _falls(self, shifts: Array | float, rows: slice = slice(None)) -> Array:
        """How far the examples' outputs fall when their log-odds fall by `shifts`."""
        odds = self._before.log_odds[rows]
        return shifts + np.zeros_like(odds) if self._raw else expit(odds) - expit(odds - shifts)

    def _estimate(self, effect: Effect, falls: Array, of_items: float, freedom: float, other: float = 0) -> Effect:
        """With its interval. `falls` is each example's effect if it has the concept; the variances are of the mean."""
        n, has = self._n, effect.has
        of_examples = effect.local.var(ddof=1) / n if n > 1 else 0.0
        of_presence = other + float((has * (1 - has) * falls**2).sum()) / n**2
        variance = of_items + of_examples + of_presence
        # Welch and Satterthwaite's degrees of freedom for a sum of variances.
        spread = of_items**2 / freedom + of_examples**2 / max(1, n - 1)
        low, high, p = t_test(effect.value, variance**0.5, min(1e6, variance**2 / spread) if spread else 1e6)
        bound = np.inf if self._raw else 1.0
        return replace(effect, low=float(np.maximum(low, -bound)), high=float(np.minimum(high, bound)), p=p)

    def _regression(self, table: Attributes, items: Items, whole: bool) -> Regression:
        """One that is not `whole` has neither the label nor resamples."""
        if (table, whole) not in self._regressions:
            assert items.logits is not None
            odds, seed = self._reader.log_odds(items.logits, self.scorer.target).numpy(), self.engine.bank.fitting.seed
            given = items.families[: len(odds)], odds, self._raw, seed
            found = Regression(table, *given) if whole else Regression(replace(table, labels=None), *given, draws=0)
            self._regressions[table, whole] = found
        return self._regressions[table, whole]

    def _hidden_by_the_label(self, effects: list[Effect]) -> Iterator[str]:
        """The concepts whose effects would be much larger if the label were not held fixed, with both numbers."""
        for (name, concept), effect in zip(self.engine.bank.concepts.items(), effects, strict=True):
            if (attribute := concept.definition.attribute) and attribute.table.labels is not None and not effect.remark:
                shift = self._regression(attribute.table, concept.items, False).shift(attribute)
                free = effect.value if isinstance(shift, str) else float(np.mean(effect.has * self._falls(shift.value)))
                if abs(free) > 1.5 * abs(effect.value) and abs(free - effect.value) > max(
                    0.1, effect.high - effect.low
                ):
                    yield f"{name!r} ({signed(effect.value, 2)} against {signed(free, 2)})"

    def _adjusted(self, index: int, concept: BankedConcept, attribute: Attribute) -> Effect:
        items, table = concept.items, attribute.table
        known = membership(attribute.has, items, self.dataset, self.tally.hex_identities)
        if isinstance(shift := self._regression(table, items, True).shift(attribute), str):
            return replace(Effect.missing("adjusted", self._n, shift), annotated=known.annotated)
        rate = float(np.nanmean(attribute.has))
        found = presence(np.nan_to_num(self.tally.column("likelihood")[:, index]), rate, known.share)
        has = found.chances(rate, None if table.labels is None else self._share_in_their_classes(attribute, items))
        falls, some = self._falls(shift.value), slice(None, None, 1 + self._n // _RESAMPLED)
        of_items = (has[some] * self._falls(shift.draws[:, None], some)).mean(1).var(ddof=1)
        of_prevalence = found.weights @ ((found.cases - has) @ falls / self._n) ** 2
        # The regression's form is an assumption too, so the interval also reaches to where another form would put it.
        of_form = (has @ (self._falls(shift.linear) - falls) / self._n / 2) ** 2
        absence = float(np.mean((1 - has) * self._falls(-shift.value)))
        absence_p = t_test(shift.value, float(shift.draws.std(ddof=1)), shift.freedom)[2]
        log_odds = float(has.mean() * shift.value)
        effect = Effect("adjusted", has * falls, has, log_odds=log_odds, absence=(absence, absence_p))
        effect = replace(effect, annotated=known.annotated)
        return self._estimate(effect, falls, of_items, shift.freedom, of_prevalence + of_form)

    def _share_in_their_classes(self, attribute: Attribute, items: Items) -> float:
        """How common the concept is among items that the model puts in the same classes as the examples."""
        assert items.logits is not None
        annotated, count = ~np.isnan(attribute.has), items.logits.shape[1]
        has, classes = attribute.has[annotated], items.logits.argmax(1).numpy()[annotated]
        shares = (np.bincount(classes, has, count) + has.mean()) / (np.bincount(classes, None, count) + 1)
        return float(shares[self._before.predicted].mean())

    def _unadjusted(self, index: int, directions: Directions | Untested) -> Effect:
        n, tally = self._n, self.tally
        if isinstance(directions, Untested) and directions.unseen:
            remark = "the model cannot see it, so it has no effect: preprocess makes its items and negatives the same."
            return Effect("unadjusted", np.zeros(n), np.zeros(n), 0.0, 0.0, 1.0, 0.0, remark)
        if not directions or directions.shifts is None:
            return Effect.missing("none", n, "its effect is not known. To measure it, add the concept as an edit.")
        has, falls, draws = (
            expit(tally.column("likelihood")[:, index]),
            tally.column("fall")[:, index],
            tally.falls[index],
        )
        if not np.isfinite([*falls, *draws]).all():
            return Effect.missing("unadjusted", n, "the model gives NaN without it at this layer. Try a later one.")
        effect = Effect("unadjusted", has * falls, has, log_odds=float(has @ tally.column("odds_fall")[:, index] / n))
        if len(draws) < 2:
            return effect
        assert directions.probes is not None
        return self._estimate(effect, falls, (draws / n).var(ddof=1), min(len(draws), directions.probes.fewest) - 1)

    def notes(self, effects: list[Effect]) -> Iterator[str]:
        if any(effect.evidence == "unadjusted" and not effect.remark for effect in effects):
            yield (
                "An unadjusted effect assumes that a concept's items differ from its negatives in nothing else, and "
                "can be far too large or too small. Treat it as a lead. To do better, choose negatives that match the "
                "items, use ics.Annotations, or measure it with an ics.Edit."
            )
        yield from dict.fromkeys(note for survey in self.surveys.values() for note in survey.notes())
        if self.surveys and self._reader.exclusive:
            yield from about_classes(
                self._before.predicted, self.scorer.target, any(one.unit == "column" for one in self.findings.values())
            )
        if self.paste_onto and (missed := [repr(name) for name, one in self.findings.items() if not one.pasting]):
            yield (
                f"There is no pasting for {first_few(missed)}. It needs two held-out examples of the class with the "
                "concept, and two of the same shape that the model puts in other classes."
            )
        concepts = self.engine.bank.concepts.values()
        tables = {one.definition.attribute.table: one.items.logits for one in concepts if one.definition.attribute}
        if any(table.labels is None for table in tables):
            yield (
                "The annotations have no labels, so a concept that merely goes with a class can seem to matter. Pass "
                "labels= if an item's class shows in it apart from these concepts, as an object does in a picture."
            )
        if hidden := next(self._hidden_by_the_label(effects), None):
            yield (
                f"Holding the label fixed makes effects much smaller, such as that of {hidden}. That is right if "
                "the class shows in an item apart from these concepts. If the label is a result of them, as a rating "
                "or a price is, leave out labels=."
            )
        for logits in filter(lambda found: found is not None, tables.values()):
            low, high = (
                float(end)
                for end in self._reader.log_odds(torch.as_tensor(logits, device="cpu"), self.scorer.target).aminmax()
            )
            if np.mean((self._before.log_odds < low - 1) | (self._before.log_odds > high + 1)) > 0.5:
                yield (
                    "The model's outputs for most examples lie outside those for the annotated items, so adjusted "
                    "effects may not carry over to them. Annotate some items like the examples."
                )
