"""One example and the advice, in the shapes that the front end draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import softmax

from icswidget.api.revel_result import RevelResult, comparison_of
from icswidget.comparing.decision import Decision
from icswidget.comparing.explanations import MethodRun, ModelAnswer
from icswidget.comparing.maps import HeatMaps, MapPair, drivers_of
from icswidget.comparing.metrics import on_radar
from icswidget.comparing.result import MethodComparison, rows_of
from icswidget.report import comparison_captions as captions
from icswidget.report.comparison import decision_sentences, plain_reason
from icswidget.report.comparison_agreement import agreement_line, most_opposed, pair_sentence
from icswidget.report.comparison_example import ExampleWords
from icswidget.support.statistics import Array
from icswidget.widgets.revel.drawing import shown_inputs
from icswidget.widgets.revel.protocol import (
    ClassMaps,
    Explained,
    Guess,
    MapAgreement,
    MethodAdvice,
    MethodScores,
    MetricInfo,
    Prescribed,
)
from icswidget.widgets.wire import plain

_EXAMPLE_CLASSES = 5  # the likeliest, which are offered for one example
_WHAT_IF_CLASSES = 3
_SHOWN_DIGITS = 0.001  # the last digit of a probability in What if


def explained(result: RevelResult, example: int) -> Explained:
    """Give, as strict JSON, all that `Explained.tsx` draws of one example. Of a sweep, take the last setting."""
    comparison = comparison_of(result)
    if example not in comparison.details:
        raise ValueError(f"This result has no example {example!r}.")
    shown = list(comparison.parts.values())[-1] if comparison.is_sweep else comparison
    return plain(ComparisonView(shown, swept=comparison.is_sweep).explained(example))


@dataclass(frozen=True)
class ComparisonView:
    comparison: MethodComparison  # at one setting
    swept: bool = False
    finished: bool = True  # until then there is no advice and no interval, since those read every explanation

    def _decision(self, example: int | None) -> Decision | None:
        return self.comparison.decision(example) if self.finished else None

    def advice(self) -> MethodAdvice:
        """Say which method to believe over all examples."""
        return self._advice(None, self._decision(None))

    def _advice(self, example: int | None, decision: Decision | None) -> MethodAdvice:
        comparison = self.comparison
        verdict, *reasons = decision_sentences(decision, comparison.rules, self.swept) if decision else [""]
        if scored := captions.scored_caption(comparison, example):
            reasons.append(scored)
        return {
            "metrics": _metrics(comparison),
            "methods": _method_scores(comparison, example, decision.preferred if decision else (), self.finished),
            "verdict": verdict,
            "inBrief": plain_reason(decision, self.swept) if decision else "",
            "reasons": " ".join(reasons),
            "differences": captions.difference_sentences(comparison) if example is None else [],
        }

    def explained(self, example: int) -> Explained:
        comparison = self.comparison
        detail = comparison.details[example]
        decision = self._decision(example)
        words = ExampleWords(comparison, detail)
        likeliest = np.argsort(-detail.logits, kind="stable")[:_EXAMPLE_CLASSES].tolist()
        best = detail.best_prescription(decision.preferred if decision else ())
        return {
            "index": example,
            "name": comparison.examples.at[example, "name"],
            "inputs": shown_inputs(detail.drawing, detail.runs[0].feature_count),
            "names": [feature.name for feature in detail.features],
            "atFill": detail.drawing.get("at_fill", []),
            "likely": list(dict.fromkeys([detail.explained_class, *(detail.pair or ()), *likeliest])),
            "prediction": words.prediction(comparison.examples.at[example, "predicted"]),
            "maps": _class_maps(words, [detail.explained_class], decision)[0],
            "remedy": {"removed": _removed(best), "sentence": words.remedy(best)},
            "prescriptions": [_prescribed(run, words) for run in detail.runs],
            "advice": self._advice(example, decision),
        }

    def maps(self, example: int, targets: Sequence[int]) -> list[ClassMaps]:
        words = ExampleWords(self.comparison, self.comparison.details[example])
        return _class_maps(words, targets, self._decision(example))


def _metrics(comparison: MethodComparison) -> list[MetricInfo]:
    return [
        {"label": metric.label, "help": captions.metric_help(metric, comparison), "hasNull": metric.has_null}
        for metric in on_radar(comparison.scores)
    ]


def _method_scores(
    comparison: MethodComparison, example: int | None, preferred: Sequence[str], finished: bool
) -> list[MethodScores]:
    cost = rows_of(comparison.cost, example).groupby("method")[["masks", "seconds", "warned"]].mean()
    return [
        {
            "label": line.label,
            "mean": line.mean.tolist(),
            "low": line.low.tolist(),
            "high": line.high.tolist(),
            "chance": line.chance.tolist(),
            "missing": captions.missing_captions(comparison, example, line.label),
            "masks": cost.at[line.label, "masks"],
            "seconds": cost.at[line.label, "seconds"],
            "warned": cost.at[line.label, "warned"] > 0,
            "standing": _standing(line.label, preferred, len(cost)),
        }
        for line in comparison.radar(example, intervals=finished)
    ]


def _standing(method: str, preferred: Sequence[str], methods: int) -> Literal["preferred", "tied", "loses"] | None:
    if methods == 1 or not preferred:
        return None
    if method not in preferred:
        return "loses"
    return "tied" if len(preferred) > 1 else "preferred"


def _removed(run: MethodRun | None) -> list[int]:
    if run is None or isinstance(run.prescription, str):
        return []
    return np.flatnonzero(~run.prescription.mask).tolist()


def _prescribed(run: MethodRun, words: ExampleWords) -> Prescribed:
    return {"removed": _removed(run), "sentence": words.prescription(run)}


def _class_maps(words: ExampleWords, targets: Sequence[int], decision: Decision | None) -> list[ClassMaps]:
    comparison = words.comparison
    detail = words.detail
    heat = HeatMaps(detail, comparison.rules)
    names = [feature.name for feature in detail.features]
    believed = decision.preferred if decision and decision.preferred else comparison.methods
    trusted = decision is None or bool(decision.preferred)
    rows = [comparison.methods.index(method) for method in believed]
    among_all = detail.importance(None)
    all_maps: list[ClassMaps] = []
    for target in targets:
        effects = heat.effects[..., target]
        pair = detail.pair_of(target)
        importance = detail.importance(pair)[..., 0] if pair else among_all[..., target]
        drivers = drivers_of(effects[rows])
        pairs = list(heat.pairs(target))
        all_maps.append(
            {
                "heat": _on_one_scale(effects).round(5).tolist(),
                "scale": np.abs(effects).max(),
                "importance": _on_one_scale(importance).round(3).tolist(),
                "sides": words.sides(target),
                "sentence": words.drivers(drivers, target, believed, trusted),
                "raising": drivers.raising,
                "lowering": drivers.lowering,
                "pairs": list(map(_agreement, pairs)),
                "agreement": agreement_line(pairs),
                "contradiction": pair_sentence(most_opposed(pairs), names, comparison) if pairs else "",
            }
        )
    return all_maps


def _on_one_scale(maps: Array) -> Array:
    return maps / (np.abs(maps).max() or 1)


def _agreement(pair: MapPair) -> MapAgreement:
    return {"methods": (pair.method_a, pair.method_b), "opposed": pair.opposed.tolist(), "similarity": pair.similarity}


def what_if(comparison: MethodComparison, example: int, answer: ModelAnswer, target: int) -> list[Guess]:
    """Set the model's probabilities beside those of each method's mean explanation, for a few classes."""
    detail = comparison.details[example]
    fitted = softmax(answer.logits)
    differs = np.abs(fitted - answer.probabilities).max() >= _SHOWN_DIGITS
    explanations = [run.mean_explanation for run in detail.runs]
    guesses = [softmax(explanation(answer.mask)) for explanation in explanations]
    whole = np.ones(len(answer.mask))
    before = [detail.probabilities, *(softmax(explanation(whole)) for explanation in explanations)]
    likeliest = np.argsort(-answer.probabilities, kind="stable")[:_WHAT_IF_CLASSES].tolist()
    classes = list(dict.fromkeys([target, *(detail.pair_of(target) or ()), *likeliest]))[:_WHAT_IF_CLASSES]
    return [
        {
            "target": index,
            "model": answer.probabilities[index],
            "fitted": fitted[index] if differs else None,
            "methods": [probabilities[index] for probabilities in guesses],
            "before": [probabilities[index] for probabilities in before],
        }
        for index in classes
    ]
