"""A quiz in the shapes that the front end draws.

It is built up from nothing, and never from the concept widget's state, which holds names, labels and probabilities.
Even a row's sentence can quote a probability, so the quiz has words of its own.
"""

import math
from collections.abc import Sequence
from typing import Any

from icswidget.explaining.record import ConceptRecord
from icswidget.quizzing.answers import COLUMNS
from icswidget.quizzing.paper import Briefing, Paper, preview_of, without_file_names
from icswidget.support.wording import class_words, plural
from icswidget.widgets.concepts import view
from icswidget.widgets.concepts.protocol import Score
from icswidget.widgets.quiz.protocol import Case, Described, QuizState, Specimen
from icswidget.widgets.wire import plain

_SPECIMENS = 5
_NAMES = {"effect": "Effect", "ics": "ICS"}
_WORDS = {"raises": "counts for it", "lowers": "counts against it", "within_null": "no clear effect"}
_HOW = {
    "effect": "A concept's effect is how far the model's probability of {target} falls when the concept is taken out.",
    "ics": "A concept's ICS (Integrated Conceptual Sensitivity) says how far it moves the model towards {target}. "
    "Grey shows what a made-up concept scores, so a bar that ends inside the grey says little.",
}
_BARS = (
    "A bar to the right counts for {target}, and a bar to the left counts against it. A thin line shows how uncertain "
    "it is. The model may also rely on things that are not listed."
)
_ROUGH = "A hollow bar is only a rough estimate."
_SCOPES = {
    "global": "The chart is an average over many examples, and is the same for every question.",
    "local": "One chart is an average over many examples, and is the same for every question. The other is for the "
    "example before you. The model can predict {target} even if only some of the concepts count for it.",
}


def _scores(result: ConceptRecord, score: str, example: int | None) -> list[Score]:
    scores = view.effect_scores(result, example) if score == "effect" else view.ics_scores(result, example)
    for one in scores:
        missing = one["value"] is None or math.isnan(one["value"])
        words = one["words"] if score == "ics" else _WORDS[one["verdict"]]
        one.update({"sentence": "", "words": "no number" if missing else words})
        one.pop("control", None)
    return scores


def _case(result: ConceptRecord, position: int, score: str | None) -> Case:
    preview = preview_of(result, position)
    if score is None:
        return {"preview": preview, "scores": [], "regions": [], "words": None}
    found = view.scored(result, position, bare=True)
    scores = _scores(result, score, position)
    return {"preview": preview, "scores": scores, "regions": found["regions"], "words": found["words"]}


def _described(result: ConceptRecord, index: int, score: Score) -> Described:
    name = result.rows[index].name
    items: list[Specimen]
    if finding := result.regions[index]:
        meaning, marked, negatives = "A part that many examples share. It is marked in these.", finding.columns, []
        best = [(i, view.scored(result, i, bare=True)) for i in finding.best(_SPECIMENS)]
        items = [
            {"preview": preview_of(result, i), "region": one["regions"][index], "words": one["words"]}
            for i, one in best
        ]
    else:
        own, others = result.scores.previews[index], result.scores.negative_previews[index]
        items = [
            {"preview": without_file_names(own[i]), "region": None, "words": None}
            for i in range(min(_SPECIMENS, len(own)))
        ]
        negatives = [without_file_names(others[i]) for i in range(min(_SPECIMENS, len(others)))] if items else []
        how = f" ({action})" if (action := result.rows[index].action) else ""
        meaning = "" if items else f"It is taken out of an example by an edit{how}."
        marked = [one["name"] for one in result.scores.distinctions[index] or ()]
    return {"name": name, "meaning": meaning, "score": score, "marked": marked, "items": items, "negatives": negatives}


def _about(result: ConceptRecord, target: str, briefing: Briefing | None, about: str | None) -> list[str]:
    classes = len(result.class_names)
    how = (
        f"The model judges {plural(classes, 'label')}, each on its own. It predicts {target} if it gives that label a "
        "probability over one half."
        if result.settings["output"] == "multilabel"
        else f"The model chooses among {classes:,} classes. It predicts {target} if it finds that class the likeliest."
    )
    record = briefing and (
        f"Of {plural(briefing.count, 'other example')}, which are not in this quiz, it predicts {target} for "
        f"{briefing.predicted:,}."
    )
    return [text for text in (how, record, *(about or "").split("\n\n")) if text and text.strip()]


def _guide(scores: list[Score], score: str, condition: str, target: str) -> list[str]:
    rough = [_ROUGH] * any(one.get("rough", False) for one in scores)
    return [text.format(target=target) for text in (_HOW[score], _BARS, *rough, _SCOPES[condition])] if scores else []


def state(
    paper: Paper,
    result: ConceptRecord,
    condition: Any,
    score: str,
    overall: ConceptRecord,
    briefing: Briefing | None,
    about: str | None,
) -> QuizState:
    """`overall` gives the explanation of the class, and the briefing's examples."""
    target, local = class_words(result.settings["target_name"]), score if condition == "local" else None
    order = [overall.names.index(name) for name in result.names]
    described = _scores(overall, score, None) if condition != "none" else []

    def aligned(values: Sequence[Any]) -> list[Any]:
        return [values[index] for index in order] if values else []

    worked = [(_case(overall, i, local), yes) for i, yes in (briefing.worked if briefing else {}).items()]
    shown: QuizState = {
        "kind": "quiz",
        "key": f"{paper.code}-{condition}",
        "live": False,
        "count": len(paper.examples),
        "classes": list(result.class_names),
        "notes": [],
        "condition": condition,
        "target": target,
        "columns": list(COLUMNS),
        "lead": [paper.code, target, condition],
        "about": _about(result, target, briefing, about),
        "guide": _guide(described, score, condition, target),
        "score": _NAMES[score] if described else "",
        "concepts": aligned([_described(overall, index, one) for index, one in enumerate(described)]),
        "worked": [
            {
                **case,
                "scores": aligned(case["scores"]),
                "regions": aligned(case["regions"]),
                "prediction": f"The model {'predicts' if yes else 'does not predict'} {target}.",
            }
            for case, yes in worked
        ],
        "questions": [
            {**_case(result, position, local), "key": key}
            for position, key in zip(paper.examples, paper.keys, strict=True)
        ],
    }
    return plain(shown)
