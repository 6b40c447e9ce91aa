"""Checking discovered concepts on the input: held-out examples are run with a region covered, and with a control."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from icswidget.data.copies import kinship
from icswidget.data.dataset import Dataset, Lazy, Store
from icswidget.data.identity import digest
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.previews import Previews
from icswidget.discovery.dictionary import ComponentMap, Dictionary, FoundConcept
from icswidget.discovery.finding import Finding, Pasting
from icswidget.discovery.fitting import Located, locate, shuffled
from icswidget.discovery.places import place_at
from icswidget.discovery.segmenters.base import Patch, Segmenter
from icswidget.effects.effect import Effect
from icswidget.effects.measuring import Measurer, Outputs, paired_test
from icswidget.models.torch_model import TorchModel
from icswidget.support.statistics import Array
from icswidget.support.wording import plural

MOST_CHECKED = 200
_LEAST = 0.02  # covering anything disturbs a probability a little, so a smaller effect is no finding
_SUREST = 40.0  # log-odds, which stand for a probability of exactly 0 or 1
STALE = "it was found in the model as it was before a change, and has no meaning now. Find the concepts again."
Pair = tuple[Patch, Patch]  # a region, and its control


@dataclass(frozen=True, eq=False)
class ConceptMasks:
    """One dictionary in some examples."""

    dictionary: Dictionary
    segmenter: Segmenter
    located: Sequence[Located]
    seed: int

    @classmethod
    def of(
        cls, model: TorchModel, dictionary: Dictionary, dataset: Dataset, seed: int, progress: bool
    ) -> "ConceptMasks":
        place = place_at(model, dataset, dictionary.layer, bool(dictionary.groups))
        return cls(dictionary, place.segmenter, locate(model, place, dictionary, progress), seed)

    def carried_to(self, preprocessor: Preprocessor) -> "ConceptMasks":
        """The same regions of the same examples, as a model with this feeder gets them."""
        segmenter = self.segmenter.counterpart(preprocessor)
        located = [
            one._replace(regions=self.segmenter.carried(one.regions, i, segmenter))
            for i, one in enumerate(self.located)
        ]
        return ConceptMasks(self.dictionary, segmenter, located, self.seed)

    @cached_property
    def regions(self) -> list[ComponentMap]:
        return [one.regions for one in self.located]

    @cached_property
    def order(self) -> list[int]:
        return shuffled(self.segmenter.dataset, self.seed)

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
        dataset = self.segmenter.dataset
        name = dataset.modality.shown_as(dataset.load(0), self.segmenter.key, self.segmenter.preprocessor)
        return Finding(concept, self.segmenter.unit, name, self.regions, np.full(len(self.regions), np.nan))

    def unchecked(self, concept: FoundConcept, remark: str) -> tuple[Finding, Effect]:
        """Until its check is done it counts as a test, so that no other verdict is given and then taken back."""
        return self.finding(concept), replace(Effect.missing("measured", len(self.regions), remark), p=1.0)

    def patches(self, concept: FoundConcept, examples: Sequence[int]) -> Iterator[Pair]:
        """The region and its control, for each of these examples that has the concept."""
        outside = [i for i in self.order if not self.regions[i].of(concept).any()] if self.dictionary.groups else [0]
        for index in examples if outside else ():
            if (units := self.regions[index].of(concept)).any():
                own = int.from_bytes(digest([self.segmenter.dataset.key(index), concept.members]))
                rng = np.random.default_rng([self.seed, own])
                partner = outside[rng.integers(len(outside))]
                yield Patch(index, units, partner), Patch(index, self.segmenter.elsewhere(units, rng), partner)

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
    model: TorchModel
    measurer: Measurer
    before: Outputs  # of the examples as they are
    target: int

    def _outputs(self, keys: Sequence[Hashable], items: Callable[[list[int]], Dataset]) -> Outputs:
        """Logits are remembered, so a new name or another class costs no pass."""
        answers = self.model.cache
        logits: list[torch.Tensor | None] = [answers.get(key) for key in keys]
        todo = [i for i, one in enumerate(logits) if one is None]
        self.measurer.advance(len(keys) - len(todo))
        for places, rows in self.measurer.stream(items(todo)) if todo else ():
            for place, row in zip(places, rows, strict=True):
                logits[todo[place]] = row = row.clone()
                answers.put(keys[todo[place]], row, 1000 + row.nbytes)
        known = [one for one in logits if one is not None]
        return Outputs.of(torch.stack(known), self.measurer.adapter, self.target)

    def patched(self, segmenter: Segmenter, patches: Sequence[Patch], onto: Segmenter | None = None) -> Outputs:
        """With each patch covered, or else pasted `onto` its partner."""
        partners = (onto or segmenter).dataset
        keys = [
            digest(
                [
                    *(onto is None, segmenter.label, segmenter.dataset.key(patch.example), patch.units),
                    partners.key(patch.partner) if onto or segmenter.unit == "column" else None,
                ]
            )
            for patch in patches
        ]

        def items(todo: list[int]) -> Dataset:
            chosen = [patches[i] for i in todo]
            return segmenter.pasted(chosen, onto) if onto else segmenter.covered(chosen)

        return self._outputs(keys, items)

    def _with_controls(
        self, segmenter: Segmenter, pairs: Sequence[Pair], onto: Segmenter | None
    ) -> tuple[Outputs, Outputs]:
        found = self.patched(segmenter, [patch for pair in pairs for patch in pair], onto)
        return found.at(slice(0, None, 2)), found.at(slice(1, None, 2))

    def check(
        self, survey: ConceptMasks, concept: FoundConcept, onto: "Recipients | None", among: list[int] | None = None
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
            after, moved = self._with_controls(survey.segmenter, pairs, None)
            falls[:, having] = before.value[having] - [after.value, moved.value]
            odds[:, having] = _finite(before.log_odds[having]) - _finite(np.array([after.log_odds, moved.log_odds]))
            changed = int((self._classes(before)[having] != self._classes(after)).sum())
        effect = Effect(
            "measured",
            falls[0],
            (finding.areas > 0).astype(float),
            *paired_check(falls[:, held], odds[:, held], self.measurer.adapter.kind == "raw", self.measurer.seed),
            float(odds[0, held].mean()),
            changed=np.nan if self.measurer.adapter.kind == "raw" else changed / len(held),
            previews=Previews(_covered_examples(survey, concept), survey.segmenter.preprocessor),
        )
        return replace(
            finding, control=falls[1], pasting=self.paste(survey.segmenter, pairs, onto) if onto else None
        ), effect

    def _classes(self, outputs: Outputs) -> Array:
        return outputs.predicted if self.measurer.adapter.exclusive else np.where(outputs.value > 0.5, self.target, -1)

    def recipients(self, examples: Dataset, others: Dataset | None) -> "Recipients":
        """Those of `others`, or else of the examples, that the model does not put in the class."""
        if self.measurer.adapter.kind == "raw":
            raise ValueError("Pasting needs other classes, and a raw output has none. Leave out paste_onto=.")
        dataset = others or examples
        order = shuffled(dataset, self.measurer.seed)
        if others:
            order = order[:MOST_CHECKED]
            keys = [("as it is", dataset.key(index)) for index in order]
            outputs = self._outputs(keys, lambda todo: dataset.take(order[i] for i in todo))
        else:
            outputs = self.before.at(order)
        outside = zip(order, outputs.value, self._classes(outputs) != self.target, strict=True)
        return Recipients(dataset, {index: float(value) for index, value, other in outside if other})

    def paste(self, segmenter: Segmenter, pairs: Sequence[Pair], onto: "Recipients") -> Pasting | None:
        target, matched = onto.matched(segmenter, pairs)
        if len(matched) < 2:
            return None
        after, moved = self._with_controls(segmenter, matched, target)
        start = np.array([onto.values[region.partner] for region, _ in matched])
        rise = after.value - start
        low, high, _ = paired_test(rise, self.measurer.seed, 1.0)
        turned = float(np.mean(self._classes(after) == self.target))
        return Pasting(float(rise.mean()), low, high, float((moved.value - start).mean()), turned, len(matched))


@dataclass(frozen=True)
class Recipients:
    """Examples of other classes."""

    dataset: Dataset
    values: Mapping[int, float]  # the class's probability in each, by its position

    def matched(self, segmenter: Segmenter, pairs: Sequence[Pair]) -> tuple[Segmenter, list[Pair]]:
        """The recipients' surface, and the pairs with a partner in it. Each has its own, so they are independent."""
        own = self.dataset is segmenter.dataset
        target = segmenter if own else type(segmenter)(self.dataset, segmenter.preprocessor, segmenter.key)
        donors = [pair for pair in pairs if not (own and pair[0].example in self.values)]
        return target, [
            (region._replace(partner=partner), control._replace(partner=partner))
            for (region, control), partner in zip(donors, self.values, strict=False)
            if segmenter.takes(region.example, target, partner)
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


def _covered_examples(survey: ConceptMasks, concept: FoundConcept) -> Dataset:
    """Every example without the concept, made only when it is looked at."""
    segmenter = survey.segmenter

    def one(index: int) -> Dataset:
        nothing = Patch(index, np.zeros_like(survey.regions[index].labels, bool))
        return segmenter.covered([next(survey.patches(concept, [index]), [nothing])[0]])

    items = Store(Lazy(len(survey.regions), lambda index: one(index).load(0)), private=True)
    return Dataset.of(segmenter.dataset.title, segmenter.edited_modality, items, segmenter.dataset.names)
