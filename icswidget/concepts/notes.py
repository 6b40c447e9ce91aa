"""What a reader should know before trusting a result."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from icswidget.concepts.bank import ConceptBank
from icswidget.concepts.baselines.base import Removal
from icswidget.concepts.integration import TOLERANCE
from icswidget.concepts.items import Fitting
from icswidget.concepts.scoring import Scorer
from icswidget.concepts.tally import Tally

ALIKE = 0.9  # the cosine above which two concepts are nearly the same


def too_few_permutations(fitting: Fitting, tests: int, alpha: float, correction: str) -> str | None:
    nulls = fitting.bootstraps * fitting.permutations
    factor = 1 if correction == "none" else tests
    if factor / (1 + nulls) <= alpha:
        return None
    needed = math.ceil(round(factor / alpha - 1, 6) / fitting.bootstraps)
    alone = " on its own" if correction == "bh" else ""
    return (
        f"Too few permutations: with {nulls} null CAVs and {tests} tests, none can be significant{alone} at {alpha:g}. "
        f"Use permutations={needed} or more."
    )


def about_tests(summary: pd.DataFrame, alpha: float) -> Iterator[str]:
    lost = summary.index[(summary["encoded_p"] <= alpha) & (summary["verdict"] == "not_encoded")]
    if len(lost):
        names = ", ".join(map(repr, lost[:3])) + (f" and {len(lost) - 3} more" if len(lost) > 3 else "")
        yield (
            f"{names} would count as encoded if tested alone, but not among {len(summary)} concepts. "
            "More items, or more permutations, would settle it."
        )


def about_run(scorer: Scorer, tally: Tally) -> Iterator[str]:
    n, head, raw = len(tally.examples), scorer.head, scorer.encoder.network.reader.kind == "raw"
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
            "The probability is nearly the same at the baseline, so there is little to explain. "
            "Try another class or baseline."
        )


def about_concepts(bank: ConceptBank, scorer: Scorer, tally: Tally, similarity: pd.DataFrame) -> Iterator[str]:
    explained = {identity.ljust(16, b"\0").hex() for identity in tally.identities}
    for (name, concept), directions in zip(bank.concepts.items(), scorer.directions, strict=True):
        yield from (f"The concept {name!r} {note}" for note in (*directions.notes, *concept.source.notes))
        if shared := len(explained.intersection(concept.items.identities)):
            yield f"The concept {name!r} holds {shared} of the very examples being explained, which flatters its score."
        if directions.probes and (empty := directions.probes.empty):
            yield f"For {name!r}, {empty} probes were regularised to nothing; each uses its strongest single feature."
    pairs = np.argwhere(np.triu(similarity.abs().to_numpy() > ALIKE, 1))
    for i, j in pairs[:3]:
        yield (
            f"{similarity.index[i]!r} and {similarity.index[j]!r} are nearly the same direction at this layer "
            f"(cosine {similarity.iat[i, j]:.2f}), so their scores count the same thing twice."
        )
    if len(pairs) > 3:
        yield f"{len(pairs) - 3} more pairs of concepts are nearly the same."
