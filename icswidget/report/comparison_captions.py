"""The captions of a comparison's widget: its settings, its scores and its view of all examples."""

import re
from collections.abc import Sequence

from icswidget.comparing.maps import Attributions
from icswidget.comparing.metrics import on_radar
from icswidget.comparing.metrics.base import Metric
from icswidget.comparing.result import ComparisonSettings, MethodComparison, rows_of
from icswidget.data.display import GREY
from icswidget.interventions.features import InputDrawing, drawings_of
from icswidget.report.comparison import explained_classes, metric_words, reason_words
from icswidget.support.wording import class_words, p_value, plural, signed


def _first_drawings(comparison: MethodComparison) -> list[InputDrawing]:
    return drawings_of(next(iter(comparison.details.values())).drawing)


def features_label(split: str, comparison: MethodComparison) -> str:
    """Describe a way of splitting, such as "Grid(3)", as it applies to this comparison's examples."""
    if grid := re.fullmatch(r"Grid\((\d+)\)", split):
        drawings = _first_drawings(comparison)
        drawing = next((drawing for drawing in drawings if "fill" in drawing), drawings[0])
        if "windows" in drawing:
            return f"{grid[1]} windows"
        axes = 3 if "layers" in drawing else 2
        return " \N{MULTIPLICATION SIGN} ".join([grid[1]] * axes)
    if superpixels := re.fullmatch(r"Superpixels\((\d+)\)", split):
        return f"about {superpixels[1]} superpixels"
    return split.replace("()", "").lower()


def budget_label(comparison: MethodComparison) -> str:
    low = comparison.cost["evaluations"].min()
    high = comparison.cost["evaluations"].max()
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def setting_label(comparison: MethodComparison) -> str:
    return f"{features_label(comparison.splits[0], comparison)}, {budget_label(comparison)} evaluations"


def setting_and_methods_label(comparison: MethodComparison) -> str:
    return f"{setting_label(comparison)}, {', '.join(comparison.methods)}"


def earlier_run_label(comparison: MethodComparison, is_outdated: bool) -> str:
    label = f"{plural(len(comparison.details), 'example')} at {setting_and_methods_label(comparison)}"
    return f"{label}, before the model or the data changed" if is_outdated else label


def settings_captions(comparison: MethodComparison) -> list[str]:
    """Say what a removed feature became, and what LIME is where that is not the lime package's recipe."""
    drawings = _first_drawings(comparison)
    captions = [f"Fill: {_fill_in_words(comparison.settings, drawings)}."]
    if "Lime" in comparison.settings["methods"].values() and any("columns" in drawing for drawing in drawings):
        captions.append(
            "LIME switches columns off as the lime package does a picture's regions. "
            "That package's LimeTabularExplainer works in another way, and can rank them differently."
        )
    return captions


def _fill_in_words(settings: ComparisonSettings, drawings: Sequence[InputDrawing]) -> str:
    fill = settings["fill"]
    if fill == GREY and all("picture" in drawing for drawing in drawings):
        return f"a neutral grey ({fill:g})"
    if not isinstance(fill, str):
        return f"the value {fill:g} throughout"
    if all("words" in drawing for drawing in drawings):
        return "the mask token, or with none the word is dropped" if fill == "mean" else f"“{fill}”"
    items = f"the background's {plural(settings['background'] or 0, 'item')}"
    if "sampled" in settings:
        items = f"{settings['sampled']:,} of {items}"
    if fill == "background":
        return f"the average over {items}"
    if fill == "mean":
        return f"the mean or commonest value in {items}" if settings["background"] else "the example's own mean"
    if fill == "blur":
        return "the example, blurred"
    return f"{fill} (from {items})" if "sampled" in settings else fill


def overview_captions(attributions: Attributions, units: str, shown: int, dots: int) -> list[str]:
    """Explain the bars of the `shown` largest features, and a beeswarm of so many `dots`."""
    cells = attributions.long
    features = cells["name"].nunique()
    examples = len(attributions.examples)
    among = f"the {plural(examples, 'example')}"
    if len(cells) < features * examples:
        among = f"those of {among} that have it"
    captions = [f"A bar is the mean size of a feature's attribution over {among}, in {units}."]
    if not cells["text"].all():
        captions.append("Its colour and the number in brackets give the mean with its sign.")
    if attributions.words:
        captions.append("Words that differ only in case, or in the punctuation around them, count as one.")
    if shown < features:
        captions.append(f"These are the {shown} largest of {features:,} features.")
    if dots:
        thinned = f" Only {dots:,} are drawn, taken at even steps." if dots < examples else ""
        captions.append(f"A dot is one example's attribution, and a click opens it.{thinned}")
        if cells["number"].isna().any():
            captions.append("Under a column of categories stand the two with the lowest and the highest mean.")
    return captions


def scored_caption(comparison: MethodComparison, example: int | None) -> str | None:
    """Say so if the scores are for two classes alone."""
    if example is None:
        has_pairs = explained_classes(comparison, None).rival if comparison.has_versus else None
        return "An example with a versus is scored on its two classes alone." if has_pairs else None
    pair = comparison.details[example].pair
    if pair is None:
        return None
    first, second = (class_words(comparison.class_names[index], comparison.class_names) for index in pair)
    return f"The scores are for {first} against {second} alone."


def metric_help(metric: Metric, comparison: MethodComparison) -> str:
    if metric.key in comparison.rules.voters:
        return f"{metric.help} It has a vote in the advice."
    return metric.help


def missing_captions(comparison: MethodComparison, example: int | None, method: str) -> list[str | None]:
    """Say, for each metric on the radar, why some of this method's values are missing."""
    words = reason_words(comparison)
    missing = rows_of(comparison.missing, example)
    missing = missing[missing["method"] == method]
    captions: list[str | None] = []
    for metric in on_radar(comparison.scores):
        reasons = missing.loc[missing["metric"] == metric.key, "reason"]
        if reasons.empty:
            captions.append(None)
            continue
        commonest = min(words.get(reason, reason) for reason in reasons.mode())
        captions.append(f"{len(reasons)} missing: {commonest}")
    return captions


def difference_sentences(comparison: MethodComparison) -> list[str]:
    """State the differences on the radar's metrics that are significant over the examples."""
    tests = comparison.significant_tests
    keys = [metric.key for metric in on_radar(comparison.scores)]
    return [
        f"{test.method_a} minus {test.method_b} on {metric_words(test.metric)}: "
        f"{signed(test.difference)} ({p_value(test.p_adjusted)})."
        for test in tests[tests["metric"].isin(keys)].itertuples()
    ]
