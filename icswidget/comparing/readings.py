"""A comparison in words. Every sentence comes from the result alone, so a saved result has them all."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from scipy.special import softmax

from icswidget.comparing.attributions import Attributions
from icswidget.comparing.details import MethodRun
from icswidget.comparing.metrics import on_radar
from icswidget.comparing.metrics.base import Metric
from icswidget.comparing.result import RevelResult, revel_details_of, rows_of
from icswidget.data.colours import GREY
from icswidget.data.masking import InputDrawing, drawings_of
from icswidget.support.statistics import Array
from icswidget.support.wording import class_words, fixed, p_value, plural, signed


def features_label(name: str, result: RevelResult) -> str:
    """From a name such as "Grid(3)", as it applies to this result's examples."""
    drawings = drawings_of(next(iter(revel_details_of(result).values())).drawing)
    first = next((one for one in drawings if "fill" in one), drawings[0])
    sides = " \N{MULTIPLICATION SIGN} ".join(["\\1"] * (3 if "layers" in first else 2))
    name = re.sub(r"^Grid\((\d+)\)$", r"\1 windows" if "windows" in first else sides, name)
    return re.sub(r"^Superpixels\((\d+)\)$", r"about \1 superpixels", name).replace("()", "").lower()


def budget_of(result: RevelResult) -> str:
    low, high = result.cost["evaluations"].min(), result.cost["evaluations"].max()
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def setting_in_words(result: RevelResult) -> str:
    return f"{features_label(result.settings['features'], result)}, {budget_of(result)} evaluations"


def settings_in_words(result: RevelResult) -> str:
    return f"{setting_in_words(result)}, {', '.join(result.settings['methods'])}"


def remarks_on_settings(result: RevelResult) -> list[str]:
    """What a removed feature became, and what LIME is where that is not the lime package's recipe."""
    drawings = drawings_of(next(iter(revel_details_of(result).values())).drawing)
    remarks = [f"Fill: {_fill_in_words(result.settings, drawings)}."]
    if "Lime" in result.settings["methods"].values() and any("columns" in drawing for drawing in drawings):
        remarks.append(
            "LIME switches columns off as the lime package does a picture's regions. "
            "That package's LimeTabularExplainer works in another way, and can rank them differently."
        )
    return remarks


def _fill_in_words(settings: Mapping[str, Any], drawings: Sequence[InputDrawing]) -> str:
    fill, background = settings["fill"], settings["background"]
    if fill == GREY and all("picture" in drawing for drawing in drawings):
        return f"a neutral grey ({fill:g})"
    if not isinstance(fill, str):
        return f"the value {fill:g} throughout"
    items = f"the background's {plural(background or 0, 'item')}"
    if "sampled" in settings:
        items = f"{settings['sampled']:,} of {items}"
    if all("words" in drawing for drawing in drawings):
        return "the mask token, or with none the word is dropped" if fill == "mean" else f"“{fill}”"
    if fill == "background":
        return f"the average over {items}"
    if fill == "mean":
        return f"the mean or commonest value in {items}" if background else "the example's own mean"
    if fill == "blur":
        return "the example, blurred"
    return f"{fill} (from {items})" if "sampled" in settings else fill


def overview_captions(attributions: Attributions, shown: int, dots: int) -> list[str]:
    """For the `shown` largest features, with a beeswarm of this many examples."""
    features, examples = attributions.long["name"].nunique(), len(attributions.examples)
    among = f"the {plural(examples, 'example')}"
    if len(attributions.long) < features * examples:
        among = f"those of {among} that have it"
    captions = [f"A bar is the mean size of a feature's attribution over {among}, in {attributions.units}."]
    if not attributions.long["text"].all():
        captions.append("Its colour and the number in brackets give the mean with its sign.")
    if attributions.words:
        captions.append("Words that differ only in case, or in the punctuation around them, count as one.")
    if shown < features:
        captions.append(f"These are the {shown} largest of {features:,} features.")
    if dots:
        some = f" Only {dots:,} are drawn, taken at even steps." if dots < examples else ""
        captions.append(f"A dot is one example's attribution, and a click opens it.{some}")
        if attributions.long["number"].isna().any():
            captions.append("Under a column of categories stand the two with the lowest and the highest mean.")
    return captions


def help_on(metric: Metric) -> str:
    return metric.help + " It has a vote in the advice." * metric.votes


def missing_reasons(result: RevelResult, example: int | None, method: str) -> list[str | None]:
    """For each metric on the radar, why some of this method's values are missing."""
    gaps = rows_of(result.missing, example)
    gaps = gaps[gaps["method"] == method]
    reasons = [gaps.loc[gaps["metric"] == metric.key, "reason"] for metric in on_radar(result.scores)]
    return [f"{len(why)} missing: {why.mode().iat[0]}" if len(why) else None for why in reasons]


def differences(result: RevelResult) -> list[str]:
    """The differences between methods that are significant over the examples."""
    labels, tests = {metric.key: metric.label.lower() for metric in on_radar(result.scores)}, result.tests
    return [
        f"{row.method_a} minus {row.method_b} on {labels[row.metric]}: "
        f"{signed(row.difference)} ({p_value(row.p_adjusted)})."
        for row in tests[tests["metric"].isin(list(labels)) & (tests["p_adjusted"] <= 0.05)].itertuples()
    ]


def prediction(probabilities: Array, class_names: Sequence[str]) -> str:
    return f"{class_words(class_names[int(probabilities.argmax())])} ({fixed(probabilities.max())})"


def prescription_in_words(run: MethodRun, class_names: Sequence[str]) -> str:
    if isinstance(run.prescription, str):
        return f"No prescription: {run.prescription}."
    mask = run.prescription.mask
    promised = prediction(softmax(run.explanations[0](mask)), class_names)
    said = prediction(run.prescription.probabilities, class_names)
    return f"Without {plural(int((~mask).sum()), 'feature')} it promises {promised}. The model says {said}."
