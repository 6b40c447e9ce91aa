"""One call of `explain`: from checked options to a result."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from icswidget.concepts import notes
from icswidget.concepts.baselines import baseline_label, resolve_baseline
from icswidget.concepts.library import Library
from icswidget.concepts.result import Backing, ConceptResult
from icswidget.concepts.scoring import Scorer
from icswidget.concepts.tally import FACTS, Tally, local_table, summary_table
from icswidget.inputs.previews import Previews
from icswidget.inputs.samples import chunks
from icswidget.inputs.sources import Source
from icswidget.models.classes import find_class
from icswidget.support import limits
from icswidget.support.archive import versions
from icswidget.support.checks import between, choice, integer
from icswidget.support.progress import track, warn
from icswidget.support.statistics import CORRECTIONS, Array, adjust
from icswidget.support.workers import check_executor, spread

_SYNONYMS = {None: "none", "fdr_bh": "bh", "benjamini-hochberg": "bh", "benjamini_hochberg": "bh"}


@dataclass
class Options:
    """The options of `explain` that need no model to be checked."""

    baseline: Any
    steps: Any
    labels: Any
    alpha: float
    correction: Any
    executor: Any

    def __post_init__(self) -> None:
        baseline_label(self.baseline)
        steps = self.steps
        self.steps = (
            choice("steps", steps, ["auto"]) if isinstance(steps, str) else integer("steps", steps, 2, limits.STEPS)
        )
        self.alpha = between("alpha", self.alpha, 0, 1)
        self.correction = choice("correction", _SYNONYMS.get(self.correction, self.correction), CORRECTIONS)
        check_executor(self.executor)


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


def likeliest_class(library: Library, source: Source, layer: str, most: int) -> int:
    """The class predicted most often for the first examples: as many as the cache keeps for the scoring."""
    encoder, predicted = library.encoder, []
    size = max(record.size for _, found in encoder.stream(source.take([0]), [layer]) for record in found[0].values())
    n = min(len(source), most, max(1, int(0.8 * encoder.caches[layer].capacity) // size))
    with track("Reading examples", n, library.progress) as advance:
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
                    advance(sum(len(tally.facts) for tally in tallies) * scorer.work_per_example)

        return Tally.join(arriving())


def explain(
    library: Library, source: Source, layer: str, target: Any, names: Sequence[str], options: Options
) -> ConceptResult:
    encoder = library.encoder
    index = None if target is None else find_class(target, names)
    labels = read_labels(options.labels, source, names)
    encoder.network.feeder.require_preprocess(source.modality, source.title)
    library.fit([layer])
    # An integral is some 50 steps through the head, forwards and backwards.
    encoder.expect(
        max(0, len(source) - len(encoder.caches[layer])) + int(100 * encoder.heads[layer].share * len(source))
    )
    baseline = resolve_baseline(options.baseline, library, layer, source)
    if index is None:
        index = likeliest_class(library, source, layer, 32 if options.executor else len(source))
    cavs = [library.cavs(name, layer) for name in library.entries]
    scorer = Scorer(encoder, library.spaces[layer], cavs, baseline, index, options.steps)
    tally = _tally(scorer, source, options.executor, library.progress)
    commonest = int(np.bincount(tally.fact("predicted").astype(int)).argmax())
    if target is None and commonest != index:  # the first examples were not typical
        scorer = replace(scorer, target=commonest)
        tally = _tally(scorer, source, options.executor, library.progress)
    return _assemble(library, scorer, tally, source, labels, names, options)


def explain_layers(
    library: Library, source: Source, layers: Sequence[str], target: Any, names: Sequence[str], options: Options
) -> dict[str, ConceptResult]:
    """A result for each layer, in the model's order."""
    library.fit(layers)
    results = {}
    for layer in sorted(layers, key=lambda layer: library.encoder.heads[layer].site.time):
        results[layer] = explain(library, source, layer, target, names, options)
        target = results[layer].settings["target"]
    return results


def _assemble(
    library: Library,
    scorer: Scorer,
    tally: Tally,
    source: Source,
    labels: list[int | None] | None,
    class_names: Sequence[str],
    options: Options,
) -> ConceptResult:
    fitting, network, entries = library.fitting, library.encoder.network, library.entries.values()
    real, layer, alpha, correction = fitting.bootstraps, scorer.space.layer, options.alpha, options.correction
    auc = np.stack([cavs.auc for cavs in scorer.cavs])
    summary = summary_table(tally, list(library.entries), real, auc, alpha, correction)
    examples = pd.DataFrame(tally.facts, columns=FACTS).drop(columns="unevenness").astype({"predicted": int})
    examples.insert(0, "name", list(source.names))
    if labels:
        examples["label"] = [-1 if label is None else label for label in labels]
    ics, _, positive = np.moveaxis(tally.sums, 1, 0) / len(source)
    means = torch.nn.functional.normalize(torch.stack([cavs.mean for cavs in scorer.cavs]))
    similarity = pd.DataFrame((means @ means.T).cpu().numpy(), index=summary.index, columns=summary.index)
    remarks = [
        *notes.about_tests(summary, alpha),
        *notes.about_run(scorer, tally),
        *notes.about_concepts(library, layer, tally, similarity),
    ]
    if few := notes.too_few_permutations(fitting, len(summary), alpha, correction):
        remarks.insert(0, warn(few))
    settings = {
        "target": scorer.target,
        "target_name": class_names[scorer.target],
        "layer": layer,
        "baseline": baseline_label(options.baseline),
        "steps": options.steps,
        "alpha": alpha,
        "correction": correction,
        "output": network.reader.kind,
        "model": type(network.module).__name__,
        **asdict(replace(fitting, probe=fitting.probe_name)),
        "versions": versions("captum"),
    }
    backing = Backing(
        list(class_names),
        Previews(source, network.feeder),
        [entry.items.previews for entry in entries],
        [(entry.negatives or library.pool or entry.items).previews for entry in entries],
        tally.column("strength").copy(),
        auc,
        positive[:, real:],
        adjust(summary["tcav_p"].to_numpy(), correction),
        np.array([cavs.stability for cavs in scorer.cavs]),
        scorer.head.affine,
    )

    def table(values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, index=summary.index)

    return ConceptResult(
        summary,
        local_table(tally, summary, alpha, correction),
        examples.rename_axis("example"),
        table(ics[:, :real]),
        table(ics[:, real:]),
        table(positive[:, :real]),
        similarity,
        settings,
        tuple(remarks),
        backing,
    )
