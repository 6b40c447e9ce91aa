"""The widgets' captions. Under "How to read this", each has a few terms with what they mean there."""

from icswidget.effects.effect import EffectRow
from icswidget.explaining.record import ConceptRecord

Entries = list[tuple[str, str]]

MODEL_CHANGED = "The model, or its preprocess, has changed since these results were computed."
CONCEPTS_CHANGED = "The explainer's concepts have changed since these results were computed."
EARLIER_RUN = "These results are from before the model or the data changed."
NO_POSITIONS = "No layer up to this one has positions, so there is no map."
NO_MAP_IN_AUDIT = "An audit draws no maps. For those, call ics.explore on this class's examples."
SWAPPED = "Swapped"
NOT_AUDITED = "This class was not audited."
CUT_FROM_EXAMPLES = "was cut from the very examples being explained, which flatters its score."
_KEYS = ("Keys:", "Tab goes from one group of controls to the next. Arrows, Home, End, Page Up and Down move in one.")


def data_changed(change: str) -> str:
    return f"The data has changed since these results were computed: {change}."


def concept_removed(name: str) -> str:
    return f"The concept \u201c{name}\u201d was removed."


def concepts_merged(name: str) -> str:
    return f"The concepts were merged into \u201c{name}\u201d."


def example_omitted(name: str) -> str:
    return f"The example \u201c{name}\u201d is left out of the scores."


def edited_caption(row: EffectRow) -> str:
    return "Without it" if row.is_removal else "Edited"


def confusion_caption(shown: int, classes: int) -> str:
    caption = "Each row is a true class, and each column the model's answer."
    if shown < classes:
        caption += f" It shows the {shown} of the {classes:,} classes that are confused most."
    return caption


def mistake_title(count: int, total: int, true_class: str, predicted_class: str) -> str:
    return f"{count:,} of {total:,} examples of {true_class} taken for {predicted_class}"


def how_to_read_concepts(record: ConceptRecord) -> Entries:
    """Explain only what is on show."""
    quantity = record.settings["quantity"].split()[-1]
    entries = [
        ("Each row is a concept:", "something that a person can recognise in an example. Choose one to see it."),
        (
            "Its effect",
            f"is how much it adds to the class's {quantity}, which is how far that falls when it is taken out. A bar "
            "to the right means that the model relies on it, and one to the left that it counts against the class. "
            "The line on a bar is its 95% interval, the dots under it are single examples, and grey is chance.",
        ),
        (
            "Measured",
            "means that the model was run again without the concept. An estimated effect comes from annotations. "
            "A hollow bar is known only to lie within the bounds that its line shows.",
        ),
    ]
    if any(record.regions):
        control = "is what covering as much elsewhere does. The concept matters if its bar goes well past that."
        entries.append(("For a found concept, grey", control))
    if record.local["ics"].notna().any():
        entries += [
            (
                "ICS",
                f"(Integrated Conceptual Sensitivity) tests whether the {quantity} follows the concept's direction "
                "inside the chosen layer, on the way from the baseline, a neutral start, to the example. Grey is what "
                "made-up concepts score. A bar beyond the grey is evidence of use, and not the change to expect.",
            ),
            ("TCAV", "is the share of examples that a little more of the concept would raise. It says which way only."),
        ]
    strip = "holds the examples. Choose one to see its own bar under each of the class's. ✗ marks a mistake."
    return [*entries, ("The strip", strip), _KEYS]


HOW_TO_READ_COMPARISON: Entries = [
    (
        "LIME and SHAP",
        "split an example into features, switch some of them off, and fit a simple model to how yours responds. They "
        "often disagree. The advice beside the maps says which to believe here, if either.",
    ),
    (
        "The maps",
        "show what each method says, on one scale. Blue features speak for the class, and orange ones against it. A "
        "feature's number, beside it or under the pointer, is the log-odds that the class loses when that feature "
        "alone is switched off. A loss of 0.7 halves the odds.",
    ),
    (
        "The radar",
        "scores each method on five metrics, and further out is better. Scores has the numbers, and says what each "
        "metric measures. Grey is the same explanation with its weights shuffled, so a method near it says little.",
    ),
    (
        "REVEL importance",
        "is the measure on which the metrics are computed. Its sign is that of the change in the class's logit. With "
        "several classes, a feature can raise a logit and still lower the probability.",
    ),
    (
        "What if",
        "checks the maps against the model: switch features off, and compare what each expected with what happens.",
    ),
]

HOW_TO_READ_AUDIT: Entries = [
    (
        "A concept",
        "is something that a person can recognise in an example. Its effect is how far a class's probability falls "
        "when it is taken out.",
    ),
    (
        "A cue",
        "is something that goes with a class in these examples: surroundings, a mark, a style, a phrase, a format or a "
        "column's values. To swap it is to give it to other classes' examples, and to take it from the class's own.",
    ),
    (
        "A possible shortcut",
        "is a cue or a concept that is enough to turn one class into another. Only you can say whether the class ought "
        "to depend on it.",
    ),
    ("Findings", "are the shortcuts and the clear effects. Choose one to see that class's concepts."),
    ("Overview", "has every class and concept. Mistakes shows what the confused examples have in common."),
    ("Not tested", "lists what the audit could have missed. Finding nothing does not prove that a model is sound."),
    _KEYS,
]
