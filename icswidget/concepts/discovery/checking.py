"""Checking discovered concepts on the input: held-out examples are run with a region covered, and with a control."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from icswidget.concepts.copies import kinship
from icswidget.concepts.discovery.dictionary import Dictionary, FoundConcept, Regions
from icswidget.concepts.discovery.finding import Finding, Pasting
from icswidget.concepts.discovery.fitting import Located, locate, shuffled
from icswidget.concepts.discovery.places import place_at
from icswidget.concepts.discovery.surfaces.base import Patch, Surface
from icswidget.effects.effect import Effect
from icswidget.effects.measuring import Measurer, Outputs, paired_test
from icswidget.inputs.feeder import Feeder
from icswidget.inputs.identity import digest
from icswidget.inputs.previews import Previews
from icswidget.inputs.sources import Lazy, Source, Store
from icswidget.models.bound import BoundModel
from icswidget.support.statistics import Array
from icswidget.support.wording import plural

MOST_CHECKED = 200
_LEAST = 0.02  # covering anything disturbs a probability a little, so a smaller effect is no finding
_SUREST = 40.0  # log-odds, which stand for a probability of exactly 0 or 1
STALE = "it was found in the model as it was before a change, and has no meaning now. Find the concepts again."
Pair = tuple[Patch, Patch]  # a region, and its control


@dataclass(frozen=True, eq=False)
class Survey:
    """One dictionary in some examples."""

    dictionary: Dictionary
    surface: Surface
    located: Sequence[Located]
    seed: int

    @classmethod
    def of(cls, model: BoundModel, dictionary: Dictionary, source: Source, seed: int, progress: bool) -> "Survey":
        place = place_at(model, source, dictionary.layer, bool(dictionary.groups))
        return cls(dictionary, place.surface, locate(model, place, dictionary, progress), seed)

    def carried_to(self, feeder: Feeder) -> "Survey":
        """The same regions of the same examples, as a model with this feeder gets them."""
        surface = self.surface.counterpart(feeder)
        located = [
            one._replace(regions=self.surface.carried(one.regions, i, surface)) for i, one in enumerate(self.located)
        ]
        return Survey(self.dictionary, surface, located, self.seed)

    @cached_property
    def regions(self) -> list[Regions]:
        return [one.regions for one in self.located]

    @cached_property
    def order(self) -> list[int]:
        return shuffled(self.surface.source, self.seed)

    @cached_property
    def took_part(self) -> list[bool]:
        fitted = set(self.dictionary.fitted_to)
        return [one.identity in fitted for one in self.located]

    @cached_property
    def held_out(self) -> list[int]:
        """Examples that took no part in the fit, and are no near-copy of one that did, or of each other."""
        fitted, sketches = self.dictionary.fitted_to, self.dictionary.sketches
        fresh = [index for index in self.order if not self.took_part[index]][: 2 * MOST_CHECKED]
        theirs: list[torch.Tensor | None] = (
            [None] * len(fitted) if sketches is None else list(torch.tensor(sketches, device="cpu"))
        )
        identities = [*fitted, *(self.located[index].identity for index in fresh)]
        families = kinship(identities, [*theirs, *(self.located[index].sketch for index in fresh)]).families
        taken, chosen = set(families[: len(fitted)]), []
        for index, family in zip(fresh, families[len(fitted) :], strict=False):
            chosen += [index] * (family not in taken)
            taken.add(family)
        return chosen[:MOST_CHECKED]

    def finding(self, concept: FoundConcept) -> Finding:
        """Where the concept lies in each example, with no control yet."""
        source = self.surface.source
        name = source.modality.shown_as(source.load(0), self.surface.key, self.surface.feeder)
        return Finding(concept, self.surface.unit, name, self.regions, np.full(len(self.regions), np.nan))

    def unchecked(self, concept: FoundConcept, remark: str) -> tuple[Finding, Effect]:
        """Until its check is done it counts as a test, so that no other verdict is given and then taken back."""
        return self.finding(concept), replace(Effect.missing("measured", len(self.regions), remark), p=1.0)

    def patches(self, concept: FoundConcept, examples: Sequence[int]) -> Iterator[Pair]:
        """The region and its control, for each of these examples that has the concept."""
        outside = [i for i in self.order if not self.regions[i].of(concept).any()] if self.dictionary.groups else [0]
        for index in examples if outside else ():
            if (units := self.regions[index].of(concept)).any():
                own = int.from_bytes(digest([self.surface.source.key(index), concept.members]))
                rng = np.random.default_rng([self.seed, own])
                partner = outside[rng.integers(len(outside))]
                yield Patch(index, units, partner), Patch(index, self.surface.elsewhere(units, rng), partner)

    def notes(self) -> Iterator[str]:
        n, held = len(self.regions), len(self.held_out)
        if fitted := sum(self.took_part):
            yield (
                f"The concepts were found at the layer {self.dictionary.layer} in {fitted:,} of the {n:,} examples, "
                f"and are checked on {plural(held, 'other')}."
            )
        if held + fitted < n:
            why = (
                f"at most {MOST_CHECKED} are"
                if held == MOST_CHECKED
                else "copies and near-copies count once, and not at all if one of them shaped the concepts"
            )
            yield f"Of {n - fitted:,} examples that could check the concepts, {held:,} do, since {why}."


@dataclass(frozen=True)
class Checker:
    model: BoundModel
    measurer: Measurer
    before: Outputs  # of the examples as they are
    target: int

    def _outputs(self, keys: Sequence[Hashable], items: Callable[[list[int]], Source]) -> Outputs:
        """Logits are remembered, so a new name or another class costs no pass."""
        answers = self.model.answers
        logits: list[torch.Tensor | None] = [answers.get(key) for key in keys]
        todo = [i for i, one in enumerate(logits) if one is None]
        self.measurer.advance(len(keys) - len(todo))
        for places, rows in self.measurer.stream(items(todo)) if todo else ():
            for place, row in zip(places, rows, strict=True):
                logits[todo[place]] = row = row.clone()
                answers.put(keys[todo[place]], row, 1000 + row.nbytes)
        known = [one for one in logits if one is not None]
        return Outputs.of(torch.stack(known), self.measurer.reader, self.target)

    def patched(self, surface: Surface, patches: Sequence[Patch], onto: Surface | None = None) -> Outputs:
        """With each patch covered, or else pasted `onto` its partner."""
        partners = (onto or surface).source
        keys = [
            digest(
                [
                    *(onto is None, surface.label, surface.source.key(patch.example), patch.units),
                    partners.key(patch.partner) if onto or surface.unit == "column" else None,
                ]
            )
            for patch in patches
        ]

        def items(todo: list[int]) -> Source:
            chosen = [patches[i] for i in todo]
            return surface.pasted(chosen, onto) if onto else surface.covered(chosen)

        return self._outputs(keys, items)

    def _with_controls(self, surface: Surface, pairs: Sequence[Pair], onto: Surface | None) -> tuple[Outputs, Outputs]:
        found = self.patched(surface, [patch for pair in pairs for patch in pair], onto)
        return found.at(slice(0, None, 2)), found.at(slice(1, None, 2))

    def check(
        self, survey: Survey, concept: FoundConcept, onto: "Recipients | None", among: list[int] | None = None
    ) -> tuple[Finding, Effect]:
        """`among` holds the held-out examples to use, if not all."""
        held, before, n = survey.held_out if among is None else among, self.before, len(survey.regions)
        if len(held) < 2:
            return survey.unchecked(concept, "too few of these examples took no part in finding it. Add others.")
        finding = survey.finding(concept)
        if survey.dictionary.groups and finding.areas.all():
            return survey.unchecked(concept, "every row is in its group, so there is none to take other values from.")
        pairs, changed = list(survey.patches(concept, held)), 0
        # By example: the falls in probability and in log-odds, with the region covered and with its control.
        falls, odds = np.full((2, 2, n), np.nan)
        falls[:, held] = odds[:, held] = 0
        self.measurer.advance(2 * (len(held) - len(pairs)))
        if having := [patch.example for patch, _ in pairs]:
            after, moved = self._with_controls(survey.surface, pairs, None)
            falls[:, having] = before.value[having] - [after.value, moved.value]
            odds[:, having] = _finite(before.log_odds[having]) - _finite(np.array([after.log_odds, moved.log_odds]))
            changed = int((self._classes(before)[having] != self._classes(after)).sum())
        effect = Effect(
            "measured",
            falls[0],
            (finding.areas > 0).astype(float),
            *paired_check(falls[:, held], odds[:, held], self.measurer.reader.kind == "raw", self.measurer.seed),
            float(odds[0, held].mean()),
            changed=np.nan if self.measurer.reader.kind == "raw" else changed / len(held),
            previews=Previews(_covered_examples(survey, concept), survey.surface.feeder),
        )
        return replace(
            finding, control=falls[1], pasting=self.paste(survey.surface, pairs, onto) if onto else None
        ), effect

    def _classes(self, outputs: Outputs) -> Array:
        return outputs.predicted if self.measurer.reader.exclusive else np.where(outputs.value > 0.5, self.target, -1)

    def recipients(self, examples: Source, others: Source | None) -> "Recipients":
        """Those of `others`, or else of the examples, that the model does not put in the class."""
        if self.measurer.reader.kind == "raw":
            raise ValueError("Pasting needs other classes, and a raw output has none. Leave out paste_onto=.")
        source = others or examples
        order = shuffled(source, self.measurer.seed)
        if others:
            order = order[:MOST_CHECKED]
            keys = [("as it is", source.key(index)) for index in order]
            outputs = self._outputs(keys, lambda todo: source.take(order[i] for i in todo))
        else:
            outputs = self.before.at(order)
        outside = zip(order, outputs.value, self._classes(outputs) != self.target, strict=True)
        return Recipients(source, {index: float(value) for index, value, other in outside if other})

    def paste(self, surface: Surface, pairs: Sequence[Pair], onto: "Recipients") -> Pasting | None:
        target, matched = onto.matched(surface, pairs)
        if len(matched) < 2:
            return None
        after, moved = self._with_controls(surface, matched, target)
        start = np.array([onto.values[region.partner] for region, _ in matched])
        rise = after.value - start
        low, high, _ = paired_test(rise, self.measurer.seed, 1.0)
        turned = float(np.mean(self._classes(after) == self.target))
        return Pasting(float(rise.mean()), low, high, float((moved.value - start).mean()), turned, len(matched))


@dataclass(frozen=True)
class Recipients:
    """Examples of other classes."""

    source: Source
    values: Mapping[int, float]  # the class's probability in each, by its position

    def matched(self, surface: Surface, pairs: Sequence[Pair]) -> tuple[Surface, list[Pair]]:
        """The recipients' surface, and the pairs with a partner in it. Each has its own, so they are independent."""
        own = self.source is surface.source
        target = surface if own else type(surface)(self.source, surface.feeder, surface.key)
        donors = [pair for pair in pairs if not (own and pair[0].example in self.values)]
        return target, [
            (region._replace(partner=partner), control._replace(partner=partner))
            for (region, control), partner in zip(donors, self.values, strict=False)
            if surface.takes(region.example, target, partner)
        ]


def _finite(log_odds: Array) -> Array:
    return np.nan_to_num(log_odds, posinf=_SUREST, neginf=-_SUREST)


def paired_check(falls: Array, odds: Array, raw: bool, seed: int) -> tuple[float, float, float]:
    """The interval of an effect, and its p-value. Each array has the falls of the region, and then of its control.

    A confident model's probability moves in a few examples and its log-odds in all, so those are tested. The effect on
    the probability must agree. An idle region lies far below its control, so to lower the class it must pass its size.
    """
    low, high, _ = paired_test(falls[0], seed, np.inf if raw else 1.0)
    way, side = (1, 1) if low > 0 else (-1, np.sign(falls[1].mean()))
    gaps = [way * odds[0], way * odds[0] - side * odds[1]]
    size = way * falls[0].mean()
    if low * high <= 0 or size <= max(0 if raw else _LEAST, side * falls[1].mean()) or min(map(np.mean, gaps)) <= 0:
        return low, high, 1.0
    return low, high, max(paired_test(gap, seed, np.inf)[2] for gap in gaps)


def about_classes(predicted: Array, target: int, table: bool) -> Iterator[str]:
    share = np.mean(predicted == target)
    if table and share > 0.9:
        yield (
            "Nearly all of these rows are in the class, and a value that they all share cannot show up, since a "
            "group's columns are taken from other rows. Add rows of the other classes."
        )
    elif not table and share < 0.4:
        yield (
            f"The model puts only {share:.0%} of these examples in the class, so the concepts are mostly those of "
            "other classes, and their effects are diluted. To see what the class has, pass its own examples."
        )


def _covered_examples(survey: Survey, concept: FoundConcept) -> Source:
    """Every example without the concept, made only when it is looked at."""
    surface = survey.surface

    def one(index: int) -> Source:
        nothing = Patch(index, np.zeros_like(survey.regions[index].labels, bool))
        return surface.covered([next(survey.patches(concept, [index]), [nothing])[0]])

    items = Store(Lazy(len(survey.regions), lambda index: one(index).load(0)), private=True)
    return Source.of(surface.source.title, surface.edited_modality, items, surface.source.names)
