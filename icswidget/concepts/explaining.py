"""One call of `explain`: from checked options to a result."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from icswidget.concepts import notes
from icswidget.concepts.baselines import named_baseline
from icswidget.concepts.baselines.base import Baseline
from icswidget.concepts.directions import each
from icswidget.concepts.engine import Engine
from icswidget.concepts.result import ConceptDetails, ConceptResult
from icswidget.concepts.saving import dump_fitting
from icswidget.concepts.scoring import Scorer
from icswidget.concepts.tally import PER_EXAMPLE, Tally, local_table, summary_table
from icswidget.inputs.previews import Previews
from icswidget.inputs.samples import chunks
from icswidget.inputs.sources import Source
from icswidget.models.classes import find_class
from icswidget.storage.concept_result import SavedConceptSettings
from icswidget.support import limits
from icswidget.support.checks import between, choice, integer
from icswidget.support.progress import track, warn
from icswidget.support.statistics import CORRECTIONS, adjust
from icswidget.support.versions import versions
from icswidget.support.workers import check_executor, spread

_SYNONYMS = {None: "none", "fdr_bh": "bh", "benjamini-hochberg": "bh", "benjamini_hochberg": "bh"}


@dataclass
class Options:
    """The options of `explain` that say how to score, checked without the model."""

    steps: Any
    labels: Any
    alpha: float
    correction: Any
    executor: Any

    def __post_init__(self) -> None:
        steps = self.steps
        self.steps = (
            choice("steps", steps, ["auto"]) if isinstance(steps, str) else integer("steps", steps, 2, limits.STEPS)
        )
        self.alpha = between("alpha", self.alpha, 0, 1)
        self.correction = choice("correction", _SYNONYMS.get(self.correction, self.correction), CORRECTIONS)
        check_executor(self.executor)

    @classmethod
    def among(cls, given: Mapping[str, Any]) -> "Options":
        """From all the arguments of `explain`. The baseline is checked too."""
        named_baseline(given["baseline"])
        return cls(given["steps"], given["labels"], given["alpha"], given["correction"], given["executor"])


def read_labels(labels: Any, source: Source, names: Sequence[str]) -> list[int | None] | None:
    if labels is None:
        try:
            return source.labels and [find_class(_undone(label), names) for label in source.labels]  # type: ignore[return-value]
        except (ValueError, TypeError):
            return None  # a dataset's second item need not be one of this model's classes
    one = isinstance(labels, str | int) or getattr(labels, "ndim", 1) == 0
    labels = [labels] * len(source) if one else list(labels.to_numpy() if isinstance(labels, pd.DataFrame) else labels)
    if len(labels) != len(source):
        raise ValueError(f"There are {len(labels)} labels for {len(source)} examples. Give one for each.")
    return [None if y is None else find_class(_undone(y), names, f"Label {i}") for i, y in enumerate(labels)]


def _undone(label: Any) -> Any:
    """The index of a one-hot label, and any other as it is."""
    values = label.tolist() if hasattr(label, "tolist") else label
    hot = isinstance(values, list) and len(values) > 1 and values.count(1) == 1 and values.count(0) == len(values) - 1
    return values.index(1) if hot else label


def likeliest_class(engine: Engine, source: Source, layer: str, most: int) -> int:
    """The class predicted most often for the first examples: as many as the cache keeps for the scoring."""
    encoder, predicted = engine.model.encoder, []
    size = max(record.size for _, found in encoder.stream(source.take([0]), [layer]) for record in found[0].values())
    n = min(len(source), most, max(1, int(0.8 * encoder.caches[layer].capacity) // size))
    with track("Reading examples", n, engine.progress) as advance:
        for part, records in encoder.stream(source.take(range(n)), [layer]):
            predicted += [int(record[layer].logits.argmax()) for record in records]
            advance(len(part))
    return int(np.bincount(predicted).argmax())


def _tally(scorer: Scorer, source: Source, executor: Any, progress: bool) -> Tally:
    with track("Explaining", len(source) * scorer.work_per_example, progress) as advance:
        if executor is None:
            return Tally.join(scorer.stream(source, advance))
        network = scorer.encoder.network
        size = max(1, min(4 * network.rows(network.probes[0]), len(source) // 16))
        tasks = (source.take(part).portable() for part in chunks(len(source), size))

        def arriving() -> Iterator[Tally]:
            with closing(spread(scorer, tasks, executor)) as answers:
                for tallies in answers:
                    yield from tallies
                    advance(sum(len(tally.examples) for tally in tallies) * scorer.work_per_example)

        return Tally.join(arriving())


def explain(
    engine: Engine, source: Source, layer: str, target: Any, baseline: Baseline, options: Options
) -> ConceptResult:
    """`layer` is one of the engine's."""
    encoder, names = engine.model.encoder, engine.model.class_names
    index = None if target is None else find_class(target, names)
    labels = read_labels(options.labels, source, names)
    engine.setup.feeder.require_preprocess(source.modality, source.title)
    # An integral is some 50 steps through the head, forwards and backwards.
    encoder.expect(
        max(0, len(source) - len(encoder.caches[layer])) + int(100 * encoder.heads[layer].share * len(source))
    )
    starts = baseline.resolve(engine, layer, source)
    if index is None:
        index = likeliest_class(engine, source, layer, 32 if options.executor else len(source))
    scorer = Scorer(encoder, engine.bank.spaces[layer], engine.directions(layer), starts, index, options.steps)
    tally = _tally(scorer, source, options.executor, engine.progress)
    commonest = int(np.bincount(tally.per_example("predicted").astype(int)).argmax())
    if target is None and commonest != index:  # the first examples were not typical
        scorer = replace(scorer, target=commonest)
        tally = _tally(scorer, source, options.executor, engine.progress)
    return _assemble(engine, scorer, tally, source, labels, baseline, options)


def layers_in_order(engine: Engine) -> list[str]:
    return sorted(engine.layers, key=lambda layer: engine.model.encoder.heads[layer].site.time)


def _assemble(
    engine: Engine,
    scorer: Scorer,
    tally: Tally,
    source: Source,
    labels: list[int | None] | None,
    baseline: Baseline,
    options: Options,
) -> ConceptResult:
    bank, network, alpha, correction = engine.bank, engine.model.network, options.alpha, options.correction
    auc = each(lambda *concepts: np.stack(concepts), *(directions.auc for directions in scorer.directions))
    summary = summary_table(tally, list(bank.concepts), auc, alpha, correction)
    examples = pd.DataFrame(tally.examples, columns=PER_EXAMPLE).drop(columns="unevenness").astype({"predicted": int})
    examples.insert(0, "name", list(source.names))
    if labels:
        examples["label"] = [-1 if label is None else label for label in labels]
    ics, _, tcav = tally.class_scores()
    means = torch.nn.functional.normalize(torch.stack([directions.mean for directions in scorer.directions]))
    similarity = pd.DataFrame((means @ means.T).cpu().numpy(), index=summary.index, columns=summary.index)
    remarks = [
        *notes.about_tests(summary, alpha),
        *notes.about_run(scorer, tally),
        *notes.about_concepts(bank, scorer, tally, similarity),
    ]
    if few := notes.too_few_permutations(bank.fitting, len(summary), alpha, correction):
        remarks.insert(0, warn(few))
    settings: SavedConceptSettings = {
        "target": scorer.target,
        "target_name": engine.model.class_names[scorer.target],
        "layer": scorer.space.layer,
        "baseline": baseline.name,
        "steps": options.steps,
        "alpha": alpha,
        "correction": correction,
        "output": network.reader.kind,
        "model": type(network.module).__name__,
        **dump_fitting(bank.fitting),
        "versions": versions("captum"),
    }
    details = ConceptDetails(
        class_names=list(engine.model.class_names),
        previews=Previews(source, network.feeder),
        concept_previews=[concept.items.previews for concept in bank.concepts.values()],
        negative_previews=[bank.negative_previews(name) for name in bank.concepts],
        strength=tally.column("strength").copy(),
        auc=auc,
        null_tcav=tcav.null,
        tcav_p_adjusted=adjust(summary["tcav_p"].to_numpy(), correction),
        stability=np.array([directions.stability for directions in scorer.directions]),
        linear_head=scorer.head.affine,
    )
    draws, null_draws, tcav_draws = (pd.DataFrame(values, index=summary.index) for values in (*ics, tcav.real))
    local, examples = local_table(tally, summary, alpha, correction), examples.rename_axis("example")
    return ConceptResult(
        summary, local, examples, draws, null_draws, tcav_draws, similarity, settings, tuple(remarks), details
    )
