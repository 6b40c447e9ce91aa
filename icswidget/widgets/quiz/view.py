"""A quiz in the shapes that the front end draws.

It is built up from nothing, and never from the concept widget's state, which holds names, labels and probabilities.
"""

import math
from collections.abc import Sequence
from typing import Any

from icswidget.data.display import Preview
from icswidget.explaining.record import ConceptRecord
from icswidget.quizzing.answers import COLUMNS
from icswidget.quizzing.questions import Briefing, QuestionSet, preview_of, without_file_names
from icswidget.report import quiz_captions as captions
from icswidget.support.wording import class_words
from icswidget.widgets.concepts import view
from icswidget.widgets.concepts.protocol import Score
from icswidget.widgets.quiz.protocol import Case, Described, QuizState, Specimen, Worked
from icswidget.widgets.wire import plain

_SPECIMENS = 5  # that show a concept


def _scores(record: ConceptRecord, score_name: str, example: int | None) -> list[Score]:
    scores = view.effect_scores(record, example) if score_name == "effect" else view.ics_scores(record, example)
    for score in scores:
        score["sentence"] = ""
        score.pop("control", None)
        if score_name == "effect":
            score["chance"] = None
        if score["value"] is None or math.isnan(score["value"]):
            score["words"] = captions.NO_NUMBER
        elif score_name == "effect":
            score["words"] = captions.EFFECT_WORDS[score["verdict"]]
    return scores


def _case(record: ConceptRecord, position: int, score_name: str | None) -> Case:
    preview = preview_of(record, position)
    if score_name is None:
        return {"preview": preview, "scores": [], "regions": [], "words": None}
    example = view.scored(record, position, bare=True)
    scores = _scores(record, score_name, position)
    return {"preview": preview, "scores": scores, "regions": example["regions"], "words": example["words"]}


def _marked_specimen(record: ConceptRecord, position: int, concept: int) -> Specimen:
    example = view.scored(record, position, bare=True)
    return {"preview": preview_of(record, position), "region": example["regions"][concept], "words": example["words"]}


def _specimen_previews(previews: Sequence[Preview]) -> list[Preview]:
    return [without_file_names(preview) for preview in view.first_previews(previews, _SPECIMENS)]


def _described(record: ConceptRecord, concept: int, score: Score) -> Described:
    row = record.rows[concept]
    described: Described = {"name": row.name, "meaning": "", "score": score, "marked": [], "items": [], "negatives": []}
    if regions := record.regions[concept]:
        described["meaning"] = captions.FOUND_MEANING
        described["marked"] = regions.columns
        described["items"] = [_marked_specimen(record, position, concept) for position in regions.best(_SPECIMENS)]
        return described
    described["marked"] = [distinction["name"] for distinction in record.scores.distinctions[concept] or ()]
    if previews := _specimen_previews(record.scores.previews[concept]):
        described["items"] = [{"preview": preview, "region": None, "words": None} for preview in previews]
        described["negatives"] = _specimen_previews(record.scores.negative_previews[concept])
    else:
        described["meaning"] = captions.edit_meaning(row)
    return described


def state(
    question_set: QuestionSet,
    record: ConceptRecord,
    condition: Any,
    score_name: str,
    overall: ConceptRecord,
    briefing: Briefing | None,
    about: str | None,
) -> QuizState:
    """`overall` gives the explanation of the class, and the briefing's examples."""
    target = class_words(record.settings["target_name"], record.class_names)
    local_score = score_name if condition == "local" else None
    class_scores = [] if condition == "none" else _scores(overall, score_name, None)
    has_rough = any(score.get("rough") for score in class_scores)
    order = [overall.names.index(name) for name in record.names]

    def in_order(by_concept: Sequence[Any]) -> list[Any]:
        return [by_concept[concept] for concept in order] if by_concept else []

    def worked(position: int, predicted: bool) -> Worked:
        case = _case(overall, position, local_score)
        case["scores"] = in_order(case["scores"])
        case["regions"] = in_order(case["regions"])
        return {**case, "prediction": captions.prediction_sentence(target, predicted)}

    shown: QuizState = {
        "kind": "quiz",
        "key": f"{question_set.code}-{condition}",
        "live": False,
        "count": len(question_set.examples),
        "classes": list(record.class_names),
        "notes": [],
        "condition": condition,
        "target": target,
        "columns": list(COLUMNS),
        "lead": [question_set.code, target, condition],
        "about": captions.about_model(record, target, briefing, about),
        "guide": captions.chart_guide(score_name, condition, target, has_rough) if class_scores else [],
        "score": captions.SCORE_NAMES[score_name] if class_scores else "",
        "concepts": in_order([_described(overall, concept, score) for concept, score in enumerate(class_scores)]),
        "worked": [worked(*example) for example in briefing.worked.items()] if briefing else [],
        "questions": [
            {**_case(record, position, local_score), "key": key}
            for position, key in zip(question_set.examples, question_set.keys, strict=True)
        ],
    }
    return plain(shown)
