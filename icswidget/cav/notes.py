"""What a reader should know before trusting a result."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from icswidget.cav.bank import ConceptBank
from icswidget.cav.baselines.base import Baseline, Removal
from icswidget.cav.baselines.negatives import AVERAGE_ACTIVATION, MEAN, MEDIAN
from icswidget.cav.directions import Untested
from icswidget.cav.integration import TOLERANCE
from icswidget.cav.items import Fitting, nulls_needed
from icswidget.cav.scores import ScoreAccumulator
from icswidget.cav.scoring import Scorer
from icswidget.models.outputs import Versus
from icswidget.support.wording import first_few

ALIKE = 0.9  # the cosine above which two concepts are nearly the same
_ATYPICAL = 0.2  # between the probability at a baseline and that of the negatives that it stands for


def too_few_permutations(fitting: Fitting, scorer: Scorer, layers: int, alpha: float, correction: str) -> str | None:
    tests, nulls = layers * len(scorer.scored), fitting.nulls
    needed = nulls_needed(tests, alpha, correction)
    # A concept from a file gets no further nulls, as its items are gone.
    cut_short = any(len(one.weights.null) < needed and one.beats_first_nulls(nulls) for one in scorer.scored)
    if needed <= nulls or (needed <= fitting.nulls_for(tests, alpha, correction) and not cut_short):
        return None
    alone = " on its own" if correction == "bh" else ""
    return (
        f"Too few permutations: with {nulls} null CAVs and {tests} tests, none can be significant{alone} at {alpha:g}. "
        f"Use permutations={math.ceil(needed / fitting.bootstraps)} or more."
    )


def _some(names: Sequence[str]) -> str:
    return first_few([repr(name) for name in names])


def about_tests(summary: pd.DataFrame, alpha: float) -> Iterator[str]:
    lost = summary.index[(summary["encoded_p"] <= alpha) & (summary["verdict"] == "not_encoded")]
    if len(lost):
        yield (
            f"{_some(list(lost))} would count as encoded if tested alone, but not among {len(summary)} concepts. "
            "More items, or more permutations, would settle it."
        )


def pairs_needed(tests: int, alpha: float, correction: str) -> int:
    """The least p-value of a paired permutation test on n examples is 2 / 2^n."""
    return math.ceil(math.log2(2 * (nulls_needed(tests, alpha, correction) + 1)))


def too_few_held_out(held_out: int, tests: int, alpha: float, correction: str) -> str | None:
    needed = pairs_needed(tests, alpha, correction)
    if held_out >= needed:
        return None
    return (
        f"Too few examples: with {held_out} held out and {tests} tests, no found concept can be shown to matter. "
        f"Give {2 * needed} different examples at the very least, and better 40."
    )


def about_run(scorer: Scorer, tally: ScoreAccumulator) -> Iterator[str]:
    if not scorer.scored:
        return
    n, head, raw = len(tally.examples), scorer.head, scorer.activations.network.adapter.kind == "raw"
    if tally.whole_model:
        yield "The model's head could not be run alone here, so the whole model ran at each step: right, but slow."
    elif head.plan.kept and head.site.call.bypassed:
        yield "Some paths bypass this layer. They keep the example's own values, and no concept is credited with them."
    change = tally.per_example("probability") - tally.per_example("baseline_probability")
    error = tally.per_example("integration_error")
    if rough := int((error > TOLERANCE * (np.abs(change) if raw else 1) + 1e-9).sum()):
        yield (
            f"The integration error is large, up to {error.max():.3g}, for {rough} of {n} examples, "
            "so their scores are "
            "rough. Use more steps or a later layer."
        )
    unevenness = tally.per_example("unevenness").max()
    if tally.searched or unevenness > 1e-4:
        yield f"The max_entropy baseline is approximate here: its probabilities are within {unevenness:.2g} of uniform."
    if isinstance(scorer.baseline, Removal):
        if (tally.column("presence") < 0).any():
            yield "Where a concept is absent (negative presence), this baseline adds it instead of removing it."
        if not raw and np.median(np.abs(tally.per_example("probability") - 0.5)) > 0.49:
            yield "The prediction is saturated: a small move hardly changes it, so scores near zero prove little here."
    elif not raw and np.abs(change).mean() < 0.01:
        yield (
            "The probability is nearly the same at the baseline, so there is little to explain by ICS. "
            "Try another class or baseline."
        )


def about_baseline(bank: ConceptBank, scorer: Scorer, tally: ScoreAccumulator, baseline: Baseline) -> Iterator[str]:
    outputs = bank.negatives.mean_output if bank.negatives else None
    raw = scorer.activations.network.adapter.kind == "raw"
    if (
        outputs is None
        or raw
        or isinstance(scorer.target, Versus)
        or baseline not in (AVERAGE_ACTIVATION, MEAN, MEDIAN)
    ):
        return
    start, usual = tally.per_example("baseline_probability").mean(), float(outputs[scorer.target])
    if abs(start - usual) > _ATYPICAL:
        yield (
            f"The baseline has a probability of {start:.3f}, where the negatives that it is made of average "
            f"{usual:.2f}. So it is not typical of them, and ICS may mislead. "
            "Pass some negatives as baseline= to check."
        )


def about_concepts(
    bank: ConceptBank, scorer: Scorer, tally: ScoreAccumulator, similarity: pd.DataFrame
) -> Iterator[str]:
    explained, untested = set(tally.hex_identities), defaultdict[str, list[str]](list)
    for (name, concept), directions in zip(bank.concepts.items(), scorer.directions, strict=True):
        remarks = *(directions.notes if directions else ()), *concept.definition.notes
        yield from (f"The concept {name!r} {note}" for note in remarks)
        if isinstance(directions, Untested):
            untested[directions.reason].append(name)
            continue
        if not concept.definition.attribute and (shared := len(explained.intersection(concept.items.identities))):
            yield f"The concept {name!r} holds {shared} of the very examples being explained, which flatters its score."
        if directions.probes and (empty := directions.probes.empty):
            yield f"For {name!r}, {empty} probes were regularised to nothing; each uses its strongest single feature."
    for reason, names in untested.items() if scorer.scored or not bank.found else ():
        yield f"There is no ICS for {_some(names)}: {'in each case, ' * (len(names) > 1)}{reason}."
    # The two categories of one column are opposite by definition.
    attributes = [concept.definition.attribute for concept in bank.concepts.values()]
    columns = [(one.table, one.column) if one else object() for one in attributes]
    alike = np.argwhere(np.triu(similarity.abs().to_numpy() > ALIKE, 1))
    pairs = [(i, j) for i, j in alike if columns[i] != columns[j]]
    for i, j in pairs[:3]:
        yield (
            f"{similarity.index[i]!r} and {similarity.index[j]!r} are nearly the same direction at this layer "
            f"(cosine {similarity.iat[i, j]:.2f}), so their ICS counts the same thing twice."
        )
    if len(pairs) > 3:
        yield f"{len(pairs) - 3} more pairs of concepts are nearly the same."
