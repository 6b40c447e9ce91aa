"""Setting a quiz: which examples it asks about, their keys, and what participants may be told beforehand.

A key is a code that says which example a question shows, and what the model predicted. Files of answers carry the keys,
so that they can be scored with nothing else at hand. A key tells nothing to someone who reads the page's source or the
file. It is no secret from someone who runs `score_quiz`.
"""

import base64
import hashlib
import json
import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from icswidget.data.display import CELLS, CUT, LETTERS, Preview, Shown
from icswidget.data.pictures import has_picture_suffix
from icswidget.data.previews import is_notice
from icswidget.explaining.record import ConceptRecord
from icswidget.support import limits
from icswidget.support.checks import integer
from icswidget.support.progress import warn
from icswidget.support.statistics import Array

CONDITIONS = ("none", "global", "local")

_LAYOUT = struct.Struct(">IH?")
_CHECK_BYTES = 3  # with the key's seven they make ten, which base 32 writes with no padding
_WORKED = 3  # examples in a briefing, as in the paper
_WORKED_IN_CLASS = 2  # of those, the ones that the model gives the class


class Key(NamedTuple):
    example: int  # its position in the result
    questions: int  # how many the quiz has
    predicted: bool  # whether the model gives the example the class


def seal(key: Key, quiz: str, question: int) -> str:
    """Code a key as sixteen letters and digits, which a spreadsheet leaves as they are."""
    content = _LAYOUT.pack(*key)
    check = _hash(quiz, question, content)[:_CHECK_BYTES]
    return base64.b32encode(_masked(content + check, quiz, question)).decode()


def unseal(code: str, quiz: str, question: int) -> Key | None:
    """Decode a key, or return None if this is not the code of that question of that quiz."""
    try:
        key = Key(*_LAYOUT.unpack_from(_masked(base64.b32decode(code), quiz, question)))
    except (ValueError, struct.error):
        return None
    return key if seal(key, quiz, question) == code else None


def _hash(quiz: str, question: int, content: bytes = b"") -> bytes:
    return hashlib.sha256(f"{quiz}/{question}/".encode() + content).digest()


def _masked(data: bytes, quiz: str, question: int) -> bytes:
    return bytes(byte ^ mask for byte, mask in zip(data, _hash(quiz, question), strict=False))


@dataclass(frozen=True, eq=False)
class QuestionSet:
    """The questions, which are the same under every condition."""

    code: str  # differs between two quizzes that cannot be scored together
    examples: list[int]  # positions in the result, in the order in which they are asked
    previews: list[Preview]
    keys: list[str]


@dataclass(frozen=True, eq=False)
class Briefing:
    """What the model does on examples that the quiz does not ask about."""

    count: int
    predicted: int  # how many of those it gives the class
    worked: dict[int, bool]  # a few of them by position, each with whether it does


def predicts_class(result: ConceptRecord) -> Array:
    """Say for each example whether the model gives it the result's class."""
    examples = result.examples.sort_index()
    settings = result.settings
    if settings["output"] == "raw":
        raise ValueError(
            "A quiz asks whether the model will predict a class, and this model's outputs were read as plain numbers. "
            'If it is a classifier, explain it again with output="logits".'
        )
    if settings["output"] == "multilabel":
        return (examples["probability"] > 0.5).to_numpy()
    return (examples["predicted"] == settings["target"]).to_numpy()


def _fully_tested(result: ConceptRecord) -> Array:
    """Mark the examples that every concept was tested in, if there are any. A found one leaves out half or more."""
    tested = [effect.tested for effect in result.effects if effect.tested.any()]
    complete = np.all([np.ones(len(result.examples), bool), *tested], axis=0)
    return complete if complete.any() else ~complete


def choose_questions(result: ConceptRecord, n: int | None, seed: int) -> QuestionSet:
    """Draw the questions. Their order is shuffled, since examples tend to come sorted by class.

    Examples that lack a number for some concept come last, under every condition alike.
    """
    predicted = predicts_class(result)
    complete = _fully_tested(result)
    if n is None and complete.sum() > limits.QUESTIONS:
        raise ValueError(
            f"The result has {len(predicted):,} examples, and a quiz asks at most {limits.QUESTIONS} questions. "
            "Pass n=40 to draw that many, or explain fewer examples."
        )
    count = int(complete.sum()) if n is None else integer("n", n, 1, min(len(predicted), limits.QUESTIONS))
    shuffled = np.random.default_rng(integer("seed", seed, 0)).permutation(len(predicted)).tolist()
    asked = sorted(shuffled, key=lambda position: not complete[position])[:count]
    if n is None and count < len(predicted):
        warn(f"The quiz asks about the {count:,} of the {len(predicted):,} examples that every concept was tested in.")
    previews = [preview_of(result, position) for position in asked]
    if count > 1 and len(set(predicted[asked])) == 1:
        warn(
            "The model gives the same answer for all of the quiz's examples, so one guess would get them all right. "
            "Explain a mix of examples, some that it puts in the class and some that it does not."
        )
    if any(map(_may_be_cut, previews)):
        warn(
            f"A quiz shows the first {LETTERS:,} letters of a text and the first {CELLS} columns of a row, and these "
            "examples reach that limit. Participants may see less than the model does."
        )
    content = json.dumps([result.settings["target_name"], asked, previews, predicted[asked].tolist()], sort_keys=True)
    code = "quiz-" + hashlib.sha256(content.encode()).hexdigest()[:10]
    keys = [seal(Key(i, count, bool(predicted[i])), code, number) for number, i in enumerate(asked, 1)]
    return QuestionSet(code, asked, previews, keys)


def _may_be_cut(preview: Preview) -> bool:
    inputs: list[Shown] = [preview, *preview.get("others", ())]
    return any(CUT in shown.get("text", "") or len(shown.get("row", ())) == CELLS for shown in inputs)


def preview_of(result: ConceptRecord, position: int) -> Preview:
    preview = result.previews[position]
    if is_notice(preview):
        raise ValueError(f"The example {preview['text']}, so the quiz cannot show it. Explain the examples again.")
    return without_file_names(preview)


def without_file_names(preview: Preview) -> Preview:
    """A row may name the picture that `preprocess` opens, and such a name often tells the class."""
    if "row" not in preview:
        return preview
    return {**preview, "row": [(name, value) for name, value in preview["row"] if not has_picture_suffix(value)]}


def brief(reference: ConceptRecord, result: ConceptRecord, question_set: QuestionSet) -> Briefing:
    """Sum up the reference's examples that the quiz does not ask about, and choose a few to work through."""
    for setting in ("target_name", "versus_name", "model", "layer", "baseline"):
        theirs = reference.settings[setting]
        ours = result.settings[setting]
        if theirs != ours:
            raise ValueError(
                f"The reference has the {setting.replace('_', ' ')} {theirs!r}, and the result {ours!r}. "
                "Explain both sets of examples with the same explainer and settings."
            )
    if unmatched := set(reference.names) ^ set(result.names):
        raise ValueError(
            f"Only one of the result and the reference has the concept {min(unmatched)!r}. Give both the same concepts."
        )
    predicted = predicts_class(reference)
    asked = {json.dumps(preview, sort_keys=True) for preview in question_set.previews}
    unasked = [i for i in range(len(predicted)) if json.dumps(preview_of(reference, i), sort_keys=True) not in asked]
    if not unasked:
        raise ValueError("The quiz asks about every example of the reference. Make the reference from other examples.")
    in_class = [i for i in unasked if predicted[i]]
    not_in_class = [i for i in unasked if not predicted[i]]
    worked = [*in_class[:_WORKED_IN_CLASS], *not_in_class, *in_class[_WORKED_IN_CLASS:]][:_WORKED]
    return Briefing(len(unasked), len(in_class), {i: bool(predicted[i]) for i in worked})
