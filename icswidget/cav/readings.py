"""A concept result in words. Every verdict and sentence comes from the result alone, so a saved result has them all."""

from typing import Any, NamedTuple

import numpy as np

from icswidget.cav.maps import NOT_ENCODED_MAP
from icswidget.cav.result import ConceptResult, details_of
from icswidget.discovery import finding
from icswidget.effects.sentences import Telling
from icswidget.support.statistics import Array
from icswidget.support.wording import fixed, p_value, signed, verdict_words


class Reading(NamedTuple):
    """A score beside chance, with what it means in a few `words` and in a `sentence`."""

    value: float
    interval: tuple[float, float] | None
    chance: tuple[float, float] | None
    verdict: Any  # one of the values of the summary's column
    words: str
    sentence: str


_EVIDENCE = {
    "measured": "It is measured: the model was run on each example before and after the edit. That holds if the edit "
    "changes nothing else, and it can take an input somewhere the model has never been.",
    "adjusted": "It is adjusted: estimated from the annotated items, with their other columns and any label held "
    "fixed. That holds if whatever goes with the concept is annotated too.",
    "unadjusted": "It is unadjusted: the difference between its items and its negatives is taken out of the layer. "
    "That holds only if they differ in nothing else. Annotations or an edit would give better evidence.",
}


def guide(result: ConceptResult) -> dict[str, str]:
    """How to read each score."""
    quantity = _quantity(result)
    found = (
        "A found concept is relied on if covering it costs the class more than covering as much elsewhere. Choose one "
        "of its examples to see it covered. An edit takes out what has no one place."
    )
    return {
        "effect": f"A bar is how far the {quantity} falls without the concept. "
        + (
            found
            if any(details_of(result).findings)
            else "Point at a row for more; choose an edit's row to see an example before and after."
        ),
        "ics": f"ICS shows whether the {quantity} follows a concept's direction in this layer. It is not the change "
        "to expect without the concept: that is the effect. Point at a row for its numbers; choose it for its map.",
        "tcav": f"The TCAV score is the share of examples whose {quantity} a little more of the concept would raise. "
        "It says which way, never how much.",
    }


def _quantity(result: ConceptResult) -> str:
    return "output" if result.settings["output"] == "raw" else "probability"


def effect_readings(result: ConceptResult, example: int | None) -> list[Reading]:
    """For each concept: its effect on one example, or with None, on the class."""
    telling, readings = Telling.of(result.settings), []
    details = details_of(result)
    for name, effect, found in zip(result.summary.index, details.effects, details.findings, strict=True):
        value = effect.value if example is None else float(effect.local[example])
        verdict = ("raises" if value > 0 else "lowers") if telling.is_clear(effect, example) else "within_null"
        words: str = "no number" if np.isnan(value) else effect.evidence
        if example is None and found:
            words, sentence = (
                finding.verdict_words(found, effect, telling),
                f"{name}: {finding.details(found, effect)[0]}",
            )
        elif example is None:
            sentence = f"{name}: {effect.remark or _EVIDENCE[effect.evidence]}"
        elif found:
            probability = result.examples["probability"].iat[example]
            words = "not in it" if not found.areas[example] else "not held out" if np.isnan(value) else words
            verdict = "within_null" if np.isnan(value) else verdict
            sentence = finding.in_example(name, found, effect, telling, example, probability)
        else:
            sentence = telling.one(name, effect, example, result.examples["probability"].iat[example])
        interval = (effect.low, effect.high) if example is None else None
        readings.append(Reading(value, interval, None, verdict, words, sentence))
    return readings


def effect_details(result: ConceptResult, index: int) -> list[str]:
    effect, sentences = details_of(result).effects[index], [result.summary["reading"].iat[index]]
    if found := details_of(result).findings[index]:
        log_odds = Telling.of(result.settings).in_log_odds(effect)
        return [*sentences, *finding.details(found, effect), *filter(None, [log_odds])]
    if effect.remark:
        return sentences
    sentences += [_EVIDENCE[effect.evidence], Telling.of(result.settings).in_log_odds(effect)]
    if not np.isnan(effect.changed):
        sentences.append(
            f"The edit changes {effect.changed:.0%} of the predictions ({p_value(effect.p)} for its effect)."
        )
    return list(filter(None, sentences))


def no_ics(result: ConceptResult, index: int) -> str | None:
    reason = details_of(result).no_ics[index]
    return reason and f"{result.summary.index[index]} has no ICS, TCAV score or map: {reason}."


def map_caveat(result: ConceptResult, index: int) -> str | None:
    doubtful = result.summary["verdict"].iat[index] == "not_encoded"
    return no_ics(result, index) or (NOT_ENCODED_MAP.format(result.summary.index[index]) if doubtful else None)


def ics_readings(result: ConceptResult, example: int | None) -> list[Reading]:
    """For each concept: one example's ICS, or with None, the class's."""
    width, readings = len(result.summary), []
    rows = result.summary if example is None else result.local.iloc[example * width : (example + 1) * width]
    for index, (row, overall) in enumerate(zip(rows.itertuples(), result.summary.itertuples(), strict=True)):
        interval, chance = (row.ics_low, row.ics_high), (row.null_low, row.null_high)
        sentence = (
            f"{overall.Index}: {'The examples have' if example is None else 'This example has'} "
            f"{'less' if row.presence < 0 else 'more'} of it than the baseline (presence {signed(row.presence, 2)}), "
            f"which gives an ICS of {signed(row.ics)} ({_numbers(interval, chance, row.p_adjusted, signed)})."
        )
        if example is not None:
            sentence += (
                f" Over all examples: {signed(overall.ics)}, {verdict_words(overall.verdict, overall.presence)}."
            )
        sentence += " Being within chance does not show that it is unused." * (row.verdict == "within_null")
        sentence = no_ics(result, index) or _not_encoded(overall) or sentence
        words = verdict_words(row.verdict, row.presence)
        readings.append(Reading(row.ics, interval, chance, row.verdict, words, sentence))
    return readings


def tcav_readings(result: ConceptResult) -> list[Reading]:
    details, readings = details_of(result), []
    for index, row in enumerate(result.summary.itertuples()):
        interval, chance = _middle(result.tcav_draws.iloc[index].to_numpy()), _middle(details.null_tcav[index])
        p, way = details.tcav_p_adjusted[index], "raise" if row.tcav > 0.5 else "lower"
        if (untold := row.verdict in ("not_encoded", "not_tested")) or p > result.settings["alpha"]:
            verdict = row.verdict if untold else "within_null"
            words = verdict_words(verdict, 0)
        else:
            verdict, words = f"{way}s", f"more of it would {way}"
        sentence = (
            f"{row.Index}: a little more of it would raise the {_quantity(result)} for a share {fixed(row.tcav)} of "
            f"the examples ({_numbers(interval, chance, p, fixed)})."
        )
        sentence = no_ics(result, index) or _not_encoded(row) or sentence
        readings.append(Reading(row.tcav, interval, chance, verdict, words, sentence))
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
    verdict, answer = (
        ("not_encoded", "Cannot tell from these items") if row["verdict"] == "not_encoded" else ("raises", "Yes")
    )
    sentence = (
        f"{answer}: held-out AUC {fixed(row['auc'])}, where chance gives {fixed(chance[0])} to {fixed(chance[1])} "
        f"({p_value(row['encoded_p_adjusted'])})."
    )
    return Reading(row["auc"], _middle(auc.real[index]), chance, verdict, answer, sentence)


def stability_sentence(result: ConceptResult, index: int) -> str | None:
    value = fixed(details_of(result).stability[index])
    sentence = f"Stability {value}: the cosine between its directions from two resamples, where 1 is identical."
    return None if no_ics(result, index) else sentence


def coverage_sentence(result: ConceptResult, example: int | None) -> str:
    columns = [result.examples[name] for name in ("baseline_probability", "probability", "coverage")]
    start, end, explained = (column.mean() if example is None else column.iat[example] for column in columns)
    if np.isnan(start):
        return "ICS needs items that show a concept, and no concept here has any that can be used."
    if np.isnan(explained):
        return "Each concept has a baseline of its own here, so there is no common change to share out."
    quantity, span = _quantity(result), f"from {fixed(start)} at the baseline to {fixed(end)}"
    if abs(end - start) < (0.02 if quantity == "probability" else 0.005):
        return f"The {quantity} hardly moves, {span}, so there is nothing to share out."
    share, way = (-explained, "fall") if end < start else (explained, "rise")
    change = f"the {fixed(abs(end - start))} {way} in {quantity}, {span}"
    if share < -0.005:
        return f"Together the encoded concepts' directions work against {change}, by {fixed(-share)}."
    return f"Together the encoded concepts' directions carry {fixed(share)} of {change}."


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
        f"{row.Index}: at this layer these items cannot be told from the negatives better than chance "
        f"(AUC {fixed(row.auc)}), so its score means nothing. The model may use the concept all the same."
    )
