"""A concept result in words. Every verdict and sentence comes from the result alone, so a saved result has them all."""

from typing import Any, NamedTuple

import numpy as np

from icswidget.concepts.result import ConceptResult, details_of
from icswidget.support.statistics import Array
from icswidget.support.wording import fixed, p_value, signed, verdict_words


class Reading(NamedTuple):
    """A score beside chance, with what it means in a few `words` and in a `sentence`."""

    value: float
    interval: tuple[float, float]
    chance: tuple[float, float]
    verdict: Any  # one of the values of the summary's column
    words: str
    sentence: str


def quantity(result: ConceptResult) -> str:
    return "output" if result.settings["output"] == "raw" else "probability"


def ics_readings(result: ConceptResult, example: int | None) -> list[Reading]:
    """For each concept: one example's ICS, or with None, the class's."""
    width, readings = len(result.summary), []
    rows = result.summary if example is None else result.local.iloc[example * width : (example + 1) * width]
    for row, overall in zip(rows.itertuples(), result.summary.itertuples(), strict=True):
        interval, chance = (row.ics_low, row.ics_high), (row.null_low, row.null_high)
        sentence = (
            f"{overall.Index}: {'The examples have' if example is None else 'This example has'} "
            f"{'less' if row.presence < 0 else 'more'} of it than the baseline (presence {signed(row.presence, 2)}), "
            f"which moves the {quantity(result)} by {signed(row.ics)} "
            f"({_numbers(interval, chance, row.p_adjusted, signed)})."
        )
        if example is not None:
            sentence += (
                f" Over all examples: {signed(overall.ics)}, {verdict_words(overall.verdict, overall.presence)}."
            )
        words = verdict_words(row.verdict, row.presence)
        readings.append(Reading(row.ics, interval, chance, row.verdict, words, _not_encoded(overall) or sentence))
    return readings


def tcav_readings(result: ConceptResult) -> list[Reading]:
    details, readings = details_of(result), []
    for index, row in enumerate(result.summary.itertuples()):
        interval, chance = _middle(result.tcav_draws.iloc[index].to_numpy()), _middle(details.null_tcav[index])
        p, way = details.tcav_p_adjusted[index], "raise" if row.tcav > 0.5 else "lower"
        if row.verdict == "not_encoded" or p > result.settings["alpha"]:
            verdict = "not_encoded" if row.verdict == "not_encoded" else "within_null"
            words = verdict_words(verdict, 0)
        else:
            verdict, words = f"{way}s", f"more of it would {way}"
        sentence = (
            f"{row.Index}: a little more of it would raise the {quantity(result)} for a share {fixed(row.tcav)} of the "
            f"examples ({_numbers(interval, chance, p, fixed)})."
        )
        readings.append(Reading(row.tcav, interval, chance, verdict, words, _not_encoded(row) or sentence))
    return readings


def tcav_caveat(result: ConceptResult) -> str | None:
    details = details_of(result)
    how = "must be 0 or 1" if len(details.class_names) <= 2 else "is nearly always 0 or 1"
    caveat = f"The head is linear, so each CAV's TCAV score {how}, however little the concept matters."
    return caveat if details.linear_head else None


def encoded_reading(result: ConceptResult, index: int) -> Reading | None:
    """Whether the layer tells a concept from its negatives. None for a concept that has no probes."""
    row, auc = result.summary.iloc[index], details_of(result).auc
    if np.isnan(row["auc"]):
        return None
    chance = _middle(auc.null[index])
    verdict, answer = ("not_encoded", "No") if row["verdict"] == "not_encoded" else ("raises", "Yes")
    sentence = (
        f"{answer}: held-out AUC {fixed(row['auc'])}, where chance gives {fixed(chance[0])} to {fixed(chance[1])} "
        f"({p_value(row['encoded_p_adjusted'])})."
    )
    return Reading(row["auc"], _middle(auc.real[index]), chance, verdict, answer, sentence)


def stability_sentence(result: ConceptResult, index: int) -> str:
    value = fixed(details_of(result).stability[index])
    return f"Stability {value}: the cosine between its directions from two resamples, where 1 is identical."


def coverage_sentence(result: ConceptResult, example: int | None) -> str:
    columns = [result.examples[name] for name in ("baseline_probability", "probability", "coverage")]
    start, end, explained = (column.mean() if example is None else column.iat[example] for column in columns)
    if np.isnan(explained):
        return "Each concept has a baseline of its own here, so there is no common change to share out."
    share, way = (-explained, "fall") if end < start else (explained, "rise")
    return (
        f"Together the concepts explain {fixed(share)} of the {fixed(abs(end - start))} {way} in {quantity(result)}, "
        f"from {fixed(start)} at the baseline to {fixed(end)}."
    )


def _middle(draws: Array) -> tuple[float, float]:
    low, high = np.percentile(draws, [2.5, 97.5])
    return low, high


def _numbers(interval: tuple[float, float], chance: tuple[float, float], p: float, written: Any) -> str:
    own, null = (" to ".join(map(written, ends)) for ends in (interval, chance))
    return f"interval {own}; chance gives {null}; {p_value(p)}"


def _not_encoded(row: Any) -> str | None:
    if row.verdict != "not_encoded":
        return None
    return (
        f"{row.Index}: this layer does not tell its items from the negatives better than chance "
        f"(AUC {fixed(row.auc)}), so its score means nothing."
    )
