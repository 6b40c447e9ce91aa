"""A concept result in words: each row's sentence, and what the widget says of each score."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from icswidget.cav.score_tables import tcav_verdict
from icswidget.effects.effect import SIGNIFICANT, Effect, EffectRow, Evidence, Verdict
from icswidget.effects.paired import chance_range
from icswidget.explaining.record import ConceptRecord
from icswidget.report.effects import (
    EffectWording,
    class_title,
    flip_words,
)
from icswidget.report.found import FoundWording
from icswidget.report.gist import gist
from icswidget.report.printing import Printout, flips_first
from icswidget.support.statistics import Array
from icswidget.support.wording import fixed, p_value, signed, verdict_words

_TIMES = 3  # one number is far from another if it is this many times smaller
_PRINTED_EFFECT = ["effect", "effect_low", "effect_high", "evidence"]
_PRINTED_ICS = ["ics", "null_high", "p_adjusted", "tcav", "auc", "verdict"]

_EVIDENCE = {
    Evidence.MEASURED: (
        "It is measured: the model was run on each example before and after the edit. That holds if the edit "
        "changes nothing else, and it can take an input somewhere the model has never been."
    ),
    Evidence.ADJUSTED: (
        "It is adjusted: estimated from the annotated items, with their other columns and any label held "
        "fixed. That holds if whatever goes with the concept is annotated too."
    ),
    Evidence.UNADJUSTED: (
        "It is unadjusted: no edit was found that takes it out, so it is bounded by the model's outputs for its items "
        "and its negatives. Read the bounds, since the effect is only a point between them."
    ),
}
_EVIDENCE_WORDS = {Evidence.MEASURED: "measured", Evidence.ADJUSTED: "estimated", Evidence.UNADJUSTED: "bounds only"}
_UNBOUNDED = "It was estimated by an earlier release, whose interval often misses. Explain these examples again."


def _evidence_sentence(row: EffectRow) -> str:
    is_old = row.effect.evidence is Evidence.UNADJUSTED and not row.basis
    return _UNBOUNDED if is_old else _EVIDENCE[row.effect.evidence]


class ScoreWords(NamedTuple):
    """A score beside chance, with what it means in a few `words` and in a `sentence`."""

    value: float
    interval: tuple[float, float] | None
    chance: tuple[float, float] | None
    verdict: Any  # one of the values of the summary's column
    words: str
    sentence: str


def wording_of(record: ConceptRecord) -> EffectWording:
    return EffectWording.of(record.settings, record.rules, record.class_names)


def found_wording(record: ConceptRecord, concept: int) -> FoundWording | None:
    regions = record.regions[concept]
    return FoundWording(record.rows[concept], regions, wording_of(record)) if regions else None


def with_readings(record: ConceptRecord) -> ConceptRecord:
    """Add each row's sentence to the summary, unless a file has kept those that it was saved with."""
    if "reading" in record.summary:
        return record
    wording = wording_of(record)
    readings = []
    for place, (row, scores) in enumerate(zip(record.rows, record.summary.itertuples(), strict=True)):
        if found := found_wording(record, place):
            readings.append(found.overall())
        else:
            readings.append(" ".join(filter(None, [wording.overall(row), _against_ics(scores, row.effect, wording)])))
    return record.replace(summary=record.summary.assign(reading=readings))


def _against_ics(scores: Any, effect: Effect, wording: EffectWording) -> str | None:
    """Say what it means if a concept's ICS and its effect disagree."""
    if np.isnan(scores.ics):
        return None
    ics = f"ICS ({signed(scores.ics)})"
    is_significant = scores.verdict in SIGNIFICANT
    if is_significant and scores.presence < 0:
        absence = "by its absence: the examples have less of it than the baseline"
        return f"{ics} {scores.verdict} {wording.subject} {absence}."
    if is_withheld(scores, wording.rules.alpha):
        return f"{ics} gets no verdict. {_why_withheld(scores, effect)}"
    if np.isnan(effect.value) or effect.cancels:
        return None

    size = abs(effect.value)
    if effect.is_clear and wording.rules.is_notable(size) and (not is_significant or abs(scores.ics) * _TIMES < size):
        return f"{ics} {'understates' if is_significant else 'misses'} this, as it follows one direction in one layer."
    if not is_significant:
        return None

    is_far_larger = size * _TIMES < abs(scores.ics)
    is_outside = max(abs(effect.low), abs(effect.high)) < abs(scores.ics)
    if (is_outside or is_far_larger) and abs(scores.ics) >= wording.rules.notable:
        return f"{ics} is larger: other cues may be enough without it, or ICS picks up something that comes with it."
    if is_far_larger and not effect.is_clear and effect.evidence is not Evidence.UNADJUSTED:
        return f"{ics} is beyond chance, which can come from something that goes with it."
    return None


def is_withheld(scores: Any, alpha: float) -> bool:
    """Say whether a row's ICS beats its null, and has no verdict all the same."""
    return bool(scores.verdict == Verdict.WITHIN_NULL and scores.p_adjusted <= alpha)


def _why_withheld(scores: Any, effect: Effect) -> str:
    if effect.is_clear and scores.ics * effect.value < 0:
        return "It beats shuffled labels, but it points against the effect."
    if effect.is_measured:
        return "It beats shuffled labels, but the measured effect does not bear it out."
    return "It beats shuffled labels, but other items could well have given it the other sign."


def concept_title(record: ConceptRecord, example: int | None = None, of_ics: bool = True) -> str:
    settings = record.settings
    title = class_title(settings, record.examples, example)
    if of_ics and record.summary["ics"].notna().any():
        return f"{title}; layer {settings['layer']}, baseline {settings['baseline']}"
    return title


def concept_printout(record: ConceptRecord, notes: Sequence[str]) -> Printout:
    """A verdict alone would read the wrong way round for a concept that is absent."""
    summary = record.summary
    is_absent = summary["verdict"].isin(SIGNIFICANT) & (summary["presence"] < 0)
    table = summary.assign(verdict=summary["verdict"].mask(is_absent, summary["verdict"] + ", by being absent"))
    columns = _PRINTED_EFFECT + _PRINTED_ICS if summary["ics"].notna().any() else _PRINTED_EFFECT
    table = flips_first(table[columns], record.rows)
    return f"{concept_title(record)}. Of its {record.settings['quantity']}:", table, notes, summary["reading"]


def guide(record: ConceptRecord) -> dict[str, str]:
    """Say in one line what each score's bar is."""
    quantity = _quantity(record)
    is_removal = all(row.is_removal or row.basis for row in record.rows)
    return {
        "effect": f"How much it adds to the {quantity}" if is_removal else f"How far the {quantity} falls if edited",
        "ics": f"How far the {quantity} follows its direction (ICS)",
        "tcav": "The share of examples that more of it would raise",
    }


def _quantity(record: ConceptRecord) -> str:
    return "output" if record.rules.raw else "probability"


def effect_words(record: ConceptRecord, example: int | None) -> list[ScoreWords]:
    """Describe each concept's effect on one example, or with None, on the class."""
    if example is None:
        return [_effect_on_class(record, place) for place in range(len(record.rows))]
    return [_effect_on_example(record, place, example) for place in range(len(record.rows))]


def _effect_on_class(record: ConceptRecord, place: int) -> ScoreWords:
    effect = record.rows[place].effect
    if found := found_wording(record, place):
        words = found.verdict()
    elif effect.cancels:
        words = flip_words(effect)
    elif effect.fails_recheck:
        words = "cause unclear"
    elif effect.is_measured and (effect.has == 0).any() and not np.nansum(effect.has):
        words = "nothing to change"
    else:
        words = "no number" if np.isnan(effect.value) else _EVIDENCE_WORDS[effect.evidence]
    sentence = gist(record.rows[place], wording_of(record))
    has_null = effect.is_measured and not found and effect.tested.sum() > 1  # a found concept has its control
    chance = chance_range(effect.local[effect.tested]) if has_null else None
    return ScoreWords(effect.value, (effect.low, effect.high), chance, effect.verdict.value, words, sentence)


def _effect_on_example(record: ConceptRecord, place: int, example: int) -> ScoreWords:
    row = record.rows[place]
    value = float(row.effect.local[example])
    probability = record.examples["probability"].iat[example]
    verdict = Verdict.WITHIN_NULL
    if record.rules.is_clear(row.effect, example):
        verdict = Verdict.RAISES if value > 0 else Verdict.LOWERS
    words = "no number" if np.isnan(value) else _EVIDENCE_WORDS[row.effect.evidence]
    if found := found_wording(record, place):
        sentence = found.in_example(example, probability)
        if not found.regions.areas[example]:
            words = "not in it"
        elif np.isnan(value):
            words = "not held out"
    else:
        sentence = wording_of(record).in_example(row, example, probability)
    return ScoreWords(value, None, None, verdict.value, words, sentence)


def effect_details(record: ConceptRecord, concept: int) -> list[str]:
    effect = record.rows[concept].effect
    sentences = [record.summary["reading"].iat[concept]]
    log_odds = wording_of(record).in_log_odds(effect)
    if found := found_wording(record, concept):
        sentences += [*found.details(), log_odds]
    elif not effect.missing_reason:
        sentences += [_evidence_sentence(record.rows[concept]), log_odds]
        if not np.isnan(effect.flip_rate):
            p = p_value(effect.p_adjusted)
            sentences.append(f"The edit changes {effect.flip_rate:.0%} of the predictions ({p} for its effect).")
    return list(filter(None, sentences))


def no_ics_sentence(record: ConceptRecord, concept: int) -> str | None:
    cause = record.no_ics[concept]
    return f"{record.rows[concept].name} has no ICS, TCAV score or map: {cause}." if cause else None


def noisy_map_sentence(name: str) -> str:
    return (
        f"The items of \u201c{name}\u201d cannot be told from their negatives at this layer, so its map may be noise."
    )


def map_caveat(record: ConceptRecord, concept: int) -> str | None:
    if record.no_ics[concept] is None and record.summary["verdict"].iat[concept] == Verdict.NOT_ENCODED:
        return noisy_map_sentence(record.rows[concept].name)
    return no_ics_sentence(record, concept)


def _rows_of(table: pd.DataFrame) -> list[Any]:
    """As `itertuples`, which takes ten times as long on a short and wide table. A page has one for each example."""
    columns = table.columns.tolist()
    pairs = zip(table.index, table.to_numpy(object), strict=True)
    return [SimpleNamespace(Index=label, **dict(zip(columns, values, strict=True))) for label, values in pairs]


def ics_words(record: ConceptRecord, example: int | None) -> list[ScoreWords]:
    """Describe each concept's ICS for one example, or with None, for the class."""
    width = len(record.summary)
    rows = record.summary if example is None else record.local.iloc[example * width : (example + 1) * width]
    described = []
    for place, (row, overall) in enumerate(zip(_rows_of(rows), _rows_of(record.summary), strict=True)):
        interval = row.ics_low, row.ics_high
        chance = row.null_low, row.null_high
        sentence = f"Its ICS is {signed(row.ics)} ({_numbers(interval, chance, row.p_adjusted, signed)})."
        if row.presence < 0 and row.verdict in SIGNIFICANT:
            sentence += f" That is from having less of it than the baseline (presence {signed(row.presence, 2)})."
        withheld = is_withheld(row, record.rules.alpha)
        if withheld:
            sentence += f" {_why_withheld(row, record.rows[place].effect)}"
        elif row.verdict == Verdict.WITHIN_NULL:
            sentence += " Being within chance does not show that it is unused."
        sentence = no_ics_sentence(record, place) or _not_encoded(overall) or sentence
        words = verdict_words(row.verdict, row.presence, withheld)
        described.append(ScoreWords(row.ics, interval, chance, row.verdict, words, sentence))
    return described


def tcav_words(record: ConceptRecord) -> list[ScoreWords]:
    scores = record.scores
    described = []
    for place, row in enumerate(record.summary.itertuples()):
        interval = _middle(scores.tcav[place])
        chance = _middle(scores.null_tcav[place])
        p = scores.tcav_p_adjusted[place]
        verdict = tcav_verdict(row.tcav, p, row.verdict, record.rules.alpha)
        words = verdict_words(verdict, 0)
        if verdict in SIGNIFICANT:
            words = "more of it would raise" if verdict == Verdict.RAISES else "more of it would lower"
        sentence = (
            f"A little more of it would raise the {_quantity(record)} for a share {fixed(row.tcav)} of "
            f"the examples ({_numbers(interval, chance, p, fixed)})."
        )
        sentence = no_ics_sentence(record, place) or _not_encoded(row) or sentence
        described.append(ScoreWords(row.tcav, interval, chance, verdict.value, words, sentence))
    return described


def tcav_caveat(record: ConceptRecord) -> str | None:
    if not record.scores.linear_head:
        return None
    how = "must be 0 or 1" if len(record.class_names) <= 2 else "is nearly always 0 or 1"
    return f"The head is linear, so each CAV's TCAV score {how}, however little the concept matters."


def encoded_words(record: ConceptRecord, concept: int) -> ScoreWords | None:
    """Say whether the layer tells a concept from its negatives. None for a concept that has no probes."""
    row = record.summary.iloc[concept]
    if np.isnan(row["auc"]):
        return None
    is_encoded = row["verdict"] != Verdict.NOT_ENCODED
    answer = "Yes" if is_encoded else "Cannot tell from these items"
    verdict = Verdict.RAISES if is_encoded else Verdict.NOT_ENCODED
    chance = _middle(record.scores.null_auc[concept])
    sentence = (
        f"{answer}: held-out AUC {fixed(row['auc'])}, where chance gives {fixed(chance[0])} to {fixed(chance[1])} "
        f"({p_value(row['encoded_p_adjusted'])})."
    )
    return ScoreWords(row["auc"], _middle(record.scores.auc[concept]), chance, verdict.value, answer, sentence)


def stability_sentence(record: ConceptRecord, concept: int) -> str | None:
    if record.no_ics[concept]:
        return None
    value = fixed(record.scores.stability[concept])
    presence = record.summary["presence"].iat[concept]
    return (
        f"Stability {value}: the cosine between its directions from two resamples, where 1 is identical. The examples "
        f"have {'less' if presence < 0 else 'more'} of it than the baseline (presence {signed(presence, 2)})."
    )


def coverage_sentence(record: ConceptRecord, example: int | None) -> str:
    def value(column: str) -> float:
        values = record.examples[column]
        return values.mean() if example is None else values.iat[example]

    start = value("baseline_probability")
    end = value("probability")
    explained = value("coverage")
    if np.isnan(start):
        return "ICS needs items that show a concept, and no concept here has any that can be used."
    if np.isnan(explained):
        return "Each concept has a baseline of its own here, so there is no common change to share out."
    quantity = _quantity(record)
    span = f"from {fixed(start)} at the baseline to {fixed(end)}"
    if abs(end - start) < (0.005 if record.rules.raw else 0.02):
        return f"The {quantity} hardly moves, {span}, so there is nothing to share out."
    share = -explained if end < start else explained
    change = f"the {fixed(abs(end - start))} {'fall' if end < start else 'rise'} in {quantity}, {span}"
    if share < -0.005:
        return f"Together the encoded concepts' directions work against {change}, by {fixed(-share)}."
    return f"Together the encoded concepts' directions carry {fixed(share)} of {change}."


def _middle(draws: Array) -> tuple[float, float]:
    low, high = np.percentile(draws, [2.5, 97.5])
    return low, high


def _numbers(
    interval: tuple[float, float], chance: tuple[float, float], p: float, written: Callable[[float], str]
) -> str:
    own = " to ".join(map(written, interval))
    null = " to ".join(map(written, chance))
    return f"interval {own}; chance gives {null}; {p_value(p)}"


def _not_encoded(row: Any) -> str | None:
    if row.verdict != Verdict.NOT_ENCODED:
        return None
    return (
        f"{row.Index}: at this layer these items cannot be told from the negatives better than chance "
        f"(AUC {fixed(row.auc)}), so its score means nothing. The model may use the concept all the same."
    )
