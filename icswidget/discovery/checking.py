"""Checking found concepts: held-out examples are run with a region covered, and other classes' with it pasted in.

A found concept would always beat shuffled labels, so it is tested by changing the input. Its log-odds are tested,
because a confident model's probability moves in only a few examples. To count against the class, its rise must pass the
size of the control, since an idle region always lies below its control.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from icswidget.data.dataset import Dataset
from icswidget.data.previews import Previews
from icswidget.discovery.dictionary import Dictionary, FoundConcept
from icswidget.discovery.fitting import shuffled
from icswidget.discovery.masks import MOST_CHECKED, ConceptMasks, Pair
from icswidget.discovery.regions import ConceptRegions, Pasting
from icswidget.discovery.segmenters.base import Patch, Segmenter
from icswidget.effects.effect import Effect, EffectRow, EffectRules, MissingReason, Outputs, Verdict
from icswidget.effects.experiment import Experiment, outputs_after
from icswidget.effects.measure import measure
from icswidget.effects.paired import paired_test, pairs_needed
from icswidget.effects.rechecking import rechecked
from icswidget.effects.result import Caveat, CaveatKind, Note
from icswidget.interventions.intervention import Edited, Way
from icswidget.models.torch_model import TorchModel
from icswidget.support.progress import track, warn

_NEARLY_ALL_ROWS = 0.9  # of a table in one class, which leaves too few to take other values from
_FEW_OF_THE_CLASS = 0.4  # of the examples; with fewer, the concepts are mostly those of other classes
_FEWEST_PASTED = 30  # recipients; a concept with fewer regions lends each to several


class DiscoveryCaveat(CaveatKind):
    FITTED_AND_HELD_OUT = auto()
    NOT_ALL_CHECK = auto()
    ROWS_OF_ONE_CLASS = auto()
    MOSTLY_OTHER_CLASSES = auto()
    NOT_PASTED = auto()
    NONE_NEEDED = auto()


class Checked(NamedTuple):
    row: EffectRow
    regions: ConceptRegions | None


@dataclass(frozen=True)
class Recipients:
    """Examples to paste onto."""

    experiment: Experiment  # on those examples
    order: Sequence[int]  # in which they are taken
    reuses_regions: bool = False  # so that a rare concept still meets enough recipients; an audit spares these passes

    @classmethod
    def of(cls, experiment: Experiment, others: Dataset | None) -> "Recipients":
        """Take a sample of `others`, or with None, the experiment's own examples."""
        if experiment.rules.raw:
            raise ValueError("Pasting needs other classes, and a raw output has none. Leave out paste_onto=.")
        if others is None:
            return cls(experiment, shuffled(experiment.examples, experiment.seed), reuses_regions=True)
        sample = others.part(shuffled(others, experiment.seed)[:MOST_CHECKED])
        return cls(experiment.on(sample, _outputs_of(experiment, sample)), range(len(sample)), reuses_regions=True)

    @cached_property
    def partners(self) -> list[int]:
        """Those that the model does not put in the class."""
        decisions = self.experiment.decisions(self.experiment.before)
        return [index for index in self.order if decisions[index] != self.experiment.target]

    def matched(self, segmenter: Segmenter, pairs: Sequence[Pair]) -> tuple[Segmenter, list[Pair]]:
        """Give the recipients' segmenter, and the pairs with a partner in it. No two share one, to be independent.

        Every region is lent, whatever class its example is put in: those of the class alone may be untypical of it.
        """
        is_own = self.experiment.examples is segmenter.dataset
        onto = segmenter if is_own else type(segmenter)(self.experiment.examples, segmenter.preprocessor, segmenter.key)
        wanted = max(len(pairs), _fewest_pasted(segmenter)) if self.reuses_regions and pairs else len(pairs)
        matched = []
        for place, partner in enumerate(self.partners[:wanted]):
            region, control = pairs[place % len(pairs)]
            if is_own and region.example == partner:
                region, control = pairs[(place + 1) % len(pairs)]
            is_itself = is_own and region.example == partner
            if not is_itself and segmenter.takes(region.example, onto, partner):
                matched.append((region._replace(partner=partner), control._replace(partner=partner)))
        return onto, matched


def _fewest_pasted(segmenter: Segmenter) -> int:
    """Rows cost little, and what pasting does to one depends much on its other columns."""
    return MOST_CHECKED if segmenter.unit == "column" else _FEWEST_PASTED


def _outputs_of(experiment: Experiment, examples: Dataset) -> Outputs:
    """The predictions are remembered, so a new name or another class costs no pass."""
    _, prediction = experiment.runner.remembered(examples)
    assert prediction is not None
    return experiment.outputs_of(prediction)


def covered(segmenter: Segmenter, patches: Sequence[Patch]) -> Edited:
    original = segmenter.dataset.part([patch.example for patch in patches])
    return Edited(segmenter.covered(patches) if patches else original, np.ones(len(patches), bool), original)


def _covered_both_ways(segmenter: Segmenter, patches: Sequence[Patch]) -> Edited:
    first = covered(segmenter, patches)
    second = segmenter.second_way()
    return first.checked_by(Way.OTHER_FILL, covered(second, patches)) if second else first


def _pasted(segmenter: Segmenter, patches: Sequence[Patch], onto: Segmenter) -> Edited:
    original = onto.dataset.part([patch.partner for patch in patches])
    return Edited(segmenter.pasted(patches, onto), np.ones(len(patches), bool), original)


def outputs_covered(experiment: Experiment, segmenter: Segmenter, patches: Sequence[Patch]) -> Outputs:
    return outputs_after(experiment, covered(segmenter, patches), [patch.example for patch in patches])


def outputs_pasted(recipients: Recipients, segmenter: Segmenter, patches: Sequence[Patch], onto: Segmenter) -> Outputs:
    return outputs_after(recipients.experiment, _pasted(segmenter, patches, onto), [patch.partner for patch in patches])


def unchecked(name: str, masks: ConceptMasks, concept: FoundConcept, missing_reason: MissingReason) -> Checked:
    return Checked(EffectRow(name, Effect.pending(len(masks.maps), missing_reason.of())), masks.regions(concept))


def check(
    experiment: Experiment,
    masks: ConceptMasks,
    name: str,
    concept: FoundConcept,
    *,
    among: list[int] | None = None,
    recipients: Recipients | None = None,
) -> Checked:
    """Cover the concept in the held-out examples, or in those `among` them, and paste it onto any `recipients`."""
    held_out = masks.held_out if among is None else among
    if len(held_out) < 2:
        return unchecked(name, masks, concept, MissingReason.FEW_HELD_OUT)
    regions = masks.regions(concept)
    if masks.dictionary.groups and regions.areas.all():
        return unchecked(name, masks, concept, MissingReason.NO_OTHER_ROWS)

    pairs = masks.patches(concept, held_out)
    experiment.runner.advance(2 * (len(held_out) - len(pairs)))
    without = _covered_both_ways(masks.segmenter, [region for region, _ in pairs])
    elsewhere = covered(masks.segmenter, [control for _, control in pairs])
    having = [region.example for region, _ in pairs]
    effect = measure(experiment, without, having, control=elsewhere, averaged=held_out)
    effect = rechecked(experiment, effect, without, having)
    if recipients:
        regions = replace(regions, pasting=paste(recipients, masks.segmenter, pairs))
    previews = Previews(masks.without(concept), masks.segmenter.preprocessor)
    return Checked(EffectRow(name, effect.replace(has=(regions.areas > 0).astype(float)), previews=previews), regions)


def paste(recipients: Recipients, segmenter: Segmenter, pairs: Sequence[Pair]) -> Pasting | None:
    """Paste each region, and each control, onto its own recipient. It takes the regions of two examples at least."""
    onto, matched = recipients.matched(segmenter, pairs)
    lenders, lender_of_pair = np.unique([region.example for region, _ in matched], return_inverse=True)
    if len(lenders) < 2:
        return None
    experiment = recipients.experiment
    pasted = _pasted(segmenter, [region for region, _ in matched], onto)
    other_part = _pasted(segmenter, [control for _, control in matched], onto)
    partners = [region.partner for region, _ in matched]
    fall = measure(experiment, pasted, partners, control=other_part)
    assert fall.after is not None
    flip_rate = float(np.mean(experiment.decisions(fall.after.at(partners)) == experiment.target))
    # The recipients of one region are one piece of evidence about the concept.
    least, most, _ = paired_test(fall.local[partners], experiment.seed, 1.0, lender_of_pair)
    falls = (fall.value, max(most, fall.high), min(least, fall.low), fall.mean_control)
    rise, low, high, control = (0 - size for size in falls)  # never -0.0
    return Pasting(rise, low, high, control, flip_rate, len(matched), len(lenders))


def check_all(
    experiment: Experiment,
    concepts: Mapping[str, FoundConcept],
    masks: Mapping[Dictionary, ConceptMasks],
    paste_onto: Dataset | bool,
    progress: bool,
    later: int = 0,
) -> Iterator[Checked]:
    """Check each concept in turn. `paste_onto` is True for the examples that are of other classes.

    The model is told of these passes and of the `later` ones, so that it prepares once for both.
    """
    model = experiment.model
    assert isinstance(model, TorchModel)
    checked_in = [masks[concept.dictionary] for concept in concepts.values()]
    passes = 2 * sum(len(each.held_out) for each in checked_in)
    if paste_onto:
        passes += 2 * sum(max(len(each.held_out), _fewest_pasted(each.segmenter)) for each in checked_in)
    with track("Checking the concepts", passes, progress) as advance:
        model.expect(0 if model.lowered else passes + later)
        model.prepare()
        experiment = experiment.running(advance=advance)
        recipients = None
        if paste_onto:
            recipients = Recipients.of(experiment, paste_onto if isinstance(paste_onto, Dataset) else None)
        for name, concept in concepts.items():
            yield check(experiment, masks[concept.dictionary], name, concept, recipients=recipients)


def by_importance(effects: Mapping[str, Effect]) -> list[str]:
    """Sort those that raise the class first, by how far they pass their control, and then those that lower it.

    One whose rises and falls cancel stands among the first, by the share of answers that it changes.
    """

    def rank(name: str) -> tuple[int, float]:
        effect = effects[name]
        if effect.cancels:
            return 0, -effect.size
        if effect.verdict is Verdict.LOWERS:
            return 1, effect.value
        excess = np.nan_to_num(effect.value - effect.mean_control, nan=-np.inf)
        return 0 if effect.verdict is Verdict.RAISES else 2, -excess

    return sorted(effects, key=rank)


def caveats(
    experiment: Experiment, masks: Collection[ConceptMasks], checked: Sequence[Checked], pasting: bool
) -> Iterator[Note]:
    """`checked` holds the found concepts, with their verdicts."""
    if not masks:
        return
    for dictionary_masks in masks:
        yield from _about_held_out(dictionary_masks)
    if experiment.model.adapter.exclusive:
        yield from _about_classes(experiment, any(each.segmenter.unit == "column" for each in masks))
    missed = [row.name for row, regions in checked if regions and not regions.pasting]
    if pasting and missed:
        yield DiscoveryCaveat.NOT_PASTED.of(concepts=missed)
    if not any(_may_be_needed(concept, experiment.rules) for concept in checked):
        yield DiscoveryCaveat.NONE_NEEDED.of()


def _may_be_needed(checked: Checked, rules: EffectRules) -> bool:
    effect = checked.row.effect
    assert checked.regions is not None
    if effect.verdict is Verdict.RAISES or effect.cancels:
        return True
    return np.isnan(effect.value) or checked.regions.is_too_large(effect, rules)


def _about_held_out(masks: ConceptMasks) -> Iterator[Caveat]:
    n = len(masks.maps)
    fitted = sum(masks.took_part)
    held_out = len(masks.held_out)
    if fitted:
        layer = masks.dictionary.layer
        yield DiscoveryCaveat.FITTED_AND_HELD_OUT.of(layer=layer, fitted=fitted, examples=n, held_out=held_out)
    if held_out + fitted < n:
        yield DiscoveryCaveat.NOT_ALL_CHECK.of(others=n - fitted, held_out=held_out, capped=held_out == MOST_CHECKED)


def _about_classes(experiment: Experiment, is_table: bool) -> Iterator[Caveat]:
    share = float(np.mean(experiment.before.predicted == experiment.target))
    if is_table and share > _NEARLY_ALL_ROWS:
        yield DiscoveryCaveat.ROWS_OF_ONE_CLASS.of()
    elif not is_table and share < _FEW_OF_THE_CLASS:
        yield DiscoveryCaveat.MOSTLY_OTHER_CLASSES.of(share=share)


def warn_of_few_held_out(masks: Collection[ConceptMasks], tests: int, rules: EffectRules) -> list[str]:
    needed = pairs_needed(tests, rules.alpha, rules.correction)
    held_out = max((len(each.held_out) for each in masks), default=needed)
    if held_out >= needed:
        return []
    message = (
        f"Too few examples: with {held_out} held out and {tests} tests, no found concept can be shown to matter. "
        f"Give {2 * needed} different examples at the very least, and better 40."
    )
    return [warn(message)]
