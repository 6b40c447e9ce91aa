"""What a quiz tells its participants. A row's usual sentence can quote a probability, so these are its own words."""

from icswidget.effects.effect import EffectRow
from icswidget.explaining.record import ConceptRecord
from icswidget.quizzing.questions import Briefing
from icswidget.support.wording import plural

SCORE_NAMES = {"effect": "Effect", "ics": "ICS"}
EFFECT_WORDS = {"raises": "counts for it", "lowers": "counts against it", "within_null": "no clear effect"}
NO_NUMBER = "no number"
FOUND_MEANING = "A part that many examples share. It is marked in these."

_SCORES = {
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


def edit_meaning(row: EffectRow) -> str:
    how = f" ({row.action})" if row.action else ""
    return f"It is {'taken out of' if row.is_removal else 'changed in'} an example by an edit{how}."


def prediction_sentence(target: str, predicted: bool) -> str:
    return f"The model {'predicts' if predicted else 'does not predict'} {target}."


def about_model(record: ConceptRecord, target: str, briefing: Briefing | None, about: str | None) -> list[str]:
    """Say how the model decides, and how often it predicts the class. The user's own text `about` it follows."""
    classes = len(record.class_names)
    if record.settings["output"] == "multilabel":
        rule = (
            f"The model judges {plural(classes, 'label')}, each on its own. It predicts {target} if it gives that "
            "label a probability over one half."
        )
    else:
        rule = (
            f"The model chooses among {classes:,} classes. It predicts {target} if it finds that class the likeliest."
        )
    paragraphs = [rule]
    if briefing:
        paragraphs.append(
            f"Of {plural(briefing.count, 'other example')}, which are not in this quiz, it predicts {target} for "
            f"{briefing.predicted:,}."
        )
    return paragraphs + [text for text in (about or "").split("\n\n") if text.strip()]


def chart_guide(score: str, condition: str, target: str, has_rough: bool) -> list[str]:
    sentences = [_SCORES[score], _BARS]
    if has_rough:
        sentences.append(_ROUGH)
    sentences.append(_SCOPES[condition])
    return [sentence.format(target=target) for sentence in sentences]
