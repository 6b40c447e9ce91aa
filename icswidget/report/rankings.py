"""What the concept widget says first: the concepts under headings, and one line on what the class relies on."""

from collections import defaultdict
from collections.abc import Container, Sequence
from enum import Enum, auto
from typing import Literal, NamedTuple

import numpy as np

from icswidget.effects.effect import Evidence, Verdict
from icswidget.explaining.record import ConceptRecord
from icswidget.report.concepts import ScoreWords, effect_words, ics_words, tcav_words, wording_of
from icswidget.report.titles import title_of
from icswidget.support.wording import listed

ScoreName = Literal["effect", "ics", "tcav"]
Origin = Literal["found", "given", "edit", "cue"]

_NAMED = 3  # concepts in the first line
_ORIGINS: dict[Origin, str] = {"cue": "cues", "found": "found concepts", "given": "your concepts", "edit": "edits"}


class _Standing(Enum):
    """In the order in which they are shown."""

    FLAGGED = auto()
    RAISES = auto()
    CHANGES = auto()  # it changes answers, in no one direction
    LOWERS = auto()
    DOUBTFUL = auto()  # its number may be large, but cannot be put down to the concept
    UNCLEAR = auto()
    MISSING = auto()


_MINOR = (_Standing.DOUBTFUL, _Standing.UNCLEAR, _Standing.MISSING)
_COMMON = {_Standing.FLAGGED: "Flagged as a possible shortcut", _Standing.MISSING: "No number"}
_HEADINGS = {
    "effect": {
        _Standing.RAISES: "Relies on",
        _Standing.CHANGES: "Changes with",
        _Standing.LOWERS: "Counts against",
        _Standing.DOUBTFUL: "Inconclusive",
        _Standing.UNCLEAR: "Not shown to matter",
    },
    "ics": {_Standing.RAISES: "Raises it", _Standing.LOWERS: "Lowers it", _Standing.UNCLEAR: "Not shown to matter"},
    "tcav": {
        _Standing.RAISES: "More would raise it",
        _Standing.LOWERS: "More would lower it",
        _Standing.UNCLEAR: "Not shown to matter",
    },
}
_CLAUSES = {
    "effect": {
        _Standing.RAISES: "relies on",
        _Standing.CHANGES: "changes with",
        _Standing.LOWERS: "is held back by",
    },
    "ics": {_Standing.RAISES: "is raised beyond chance by", _Standing.LOWERS: "is lowered beyond chance by"},
    "tcav": {_Standing.RAISES: "would rise with more of", _Standing.LOWERS: "would fall with more of"},
}


class Section(NamedTuple):
    heading: str
    rows: list[int]  # from the largest score down
    minor: bool  # it may be folded away


class Ranking(NamedTuple):
    answer: str
    sections: list[Section]


def origin_of(record: ConceptRecord, concept: int, cues: Container[str] = ()) -> Origin:
    row = record.rows[concept]
    if row.name in cues:
        return "cue"
    if record.regions[concept]:
        return "found"
    has_items = record.cav_scores is not None and row.name in record.cav_scores.names
    return "edit" if row.effect.evidence is Evidence.MEASURED and not (has_items or row.basis) else "given"


def ranking(record: ConceptRecord, score: ScoreName, cues: Container[str] = (), flags: Container[str] = ()) -> Ranking:
    """`cues` and `flags` hold the names of an audit's."""
    readings = _readings(record, score)
    sizes = [_size(record, concept, score, reading) for concept, reading in enumerate(readings)]
    by_standing: defaultdict[_Standing, list[int]] = defaultdict(list)
    for concept in np.argsort(-np.nan_to_num(sizes), kind="stable").tolist():
        is_flagged = record.rows[concept].name in flags
        standing = _Standing.FLAGGED if is_flagged else _standing(record, concept, score, readings[concept])
        by_standing[standing].append(concept)

    origins = [origin_of(record, concept, cues) for concept in range(len(readings))]
    sections = []
    for standing in _Standing:
        for origin, plural in _ORIGINS.items():
            if rows := [concept for concept in by_standing[standing] if origins[concept] == origin]:
                heading = (_COMMON | _HEADINGS[score])[standing]
                has_origin = len(set(origins)) > 1 and standing is not _Standing.FLAGGED
                sections.append(Section(f"{heading}: {plural}" if has_origin else heading, rows, standing in _MINOR))
    return Ranking(_answer(record, score, by_standing), sections)


def unranked(record: ConceptRecord) -> Ranking:
    """While the checks fill in, the rows keep their places."""
    answer = f"These were found in the examples of {wording_of(record).subject}. Their checks are filling in."
    return Ranking(answer, [Section("", list(range(len(record.rows))), False)])


def _readings(record: ConceptRecord, score: ScoreName) -> Sequence[ScoreWords]:
    if score == "tcav":
        return tcav_words(record)
    return effect_words(record, None) if score == "effect" else ics_words(record, None)


def _size(record: ConceptRecord, concept: int, score: ScoreName, reading: ScoreWords) -> float:
    if score == "effect":
        return record.effects[concept].size
    return abs(reading.value - 0.5) if score == "tcav" else abs(reading.value)


def _standing(record: ConceptRecord, concept: int, score: ScoreName, reading: ScoreWords) -> _Standing:
    row = record.rows[concept]
    if np.isnan(reading.value):
        return _Standing.MISSING
    is_clear = reading.verdict in (Verdict.RAISES, Verdict.LOWERS)
    if score == "effect" and (row.effect.cancels or (is_clear and not row.is_removal and not row.basis)):
        return _Standing.CHANGES
    if not is_clear and score == "effect" and _is_doubtful(record, concept):
        return _Standing.DOUBTFUL
    if not is_clear:
        return _Standing.UNCLEAR
    return _Standing.RAISES if reading.verdict == Verdict.RAISES else _Standing.LOWERS


def _is_doubtful(record: ConceptRecord, concept: int) -> bool:
    effect = record.effects[concept]
    regions = record.regions[concept]
    return effect.fails_recheck or bool(regions and regions.is_too_large(effect, record.rules))


def _answer(record: ConceptRecord, score: ScoreName, by_standing: defaultdict[_Standing, list[int]]) -> str:
    subject = f"The answer \u201c{wording_of(record).subject}\u201d"
    verbs = {_Standing.FLAGGED: "may take a shortcut through", **_CLAUSES[score]}
    named = {standing: by_standing[standing] for standing in verbs}
    if score == "effect":
        notable = {standing: _notable(record, standing, concepts) for standing, concepts in named.items()}
        named = notable if any(notable.values()) else named
    clauses = [f"{verbs[standing]} {_names(record, concepts)}" for standing, concepts in named.items() if concepts]
    if clauses:
        return f"{subject} {'. It '.join(clauses)}."
    if by_standing[_Standing.UNCLEAR] or by_standing[_Standing.DOUBTFUL]:
        return f"{subject} is not shown to rely on any one of these. It may still use several, if each is enough."
    return "None of these concepts has a number for this score."


def _notable(record: ConceptRecord, standing: _Standing, concepts: list[int]) -> list[int]:
    effects = record.effects
    return [at for at in concepts if standing is _Standing.FLAGGED or record.rules.is_notable(effects[at].size)]


def _names(record: ConceptRecord, concepts: list[int]) -> str:
    names = []
    for concept in concepts[:_NAMED]:
        name = record.rows[concept].name
        regions = record.regions[concept]
        title = title_of(name, regions)
        if regions and title != name and regions.groups:
            title = f"\u201c{title}\u201d"
        elif title != name and title.endswith((" region", " stretches")):
            title = f"the {title}"
        names.append(title)
    names = list(dict.fromkeys(names))
    more = len(concepts) - len(names)
    return listed([*names, f"{more} more"] if more else names)
