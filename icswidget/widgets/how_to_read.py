"""What each widget says of itself under "How to read this": a few terms, each with what it means there."""

Entries = list[tuple[str, str]]


def concepts(quantity: str, *, found: bool, ics: bool) -> Entries:
    """Only what is on show is explained: whether some concepts were `found`, and whether any has an `ics`."""
    entries = [
        ("Each row is a concept:", "something that a person can recognise in an example. Its sentence sums it up."),
        (
            "Its effect",
            f"is how far the class's {quantity} falls when the concept is taken out. A bar to the right means that the "
            "model relies on it, and one to the left that it counts against the class. A grey bar could be chance.",
        ),
        (
            "Measured",
            "means that the model was run again without the concept. An adjusted effect is estimated from "
            "annotations. An unadjusted one is a rough guess from items and negatives, and can be far off.",
        ),
    ]
    if found:
        control = (
            "shows what covering as much elsewhere does. A found concept matters only if its bar goes well past it."
        )
        entries.append(("The diamond", control))
    if ics:
        entries += [
            (
                "ICS",
                f"(Integrated Conceptual Sensitivity) tests whether the {quantity} follows the concept's direction "
                "inside the chosen layer, on the way from the baseline, a neutral start, to the example. Grey is what "
                "made-up concepts score. A bar beyond the grey is evidence of use, and not the change to expect.",
            ),
            ("TCAV", "is the share of examples that a little more of the concept would raise. It says which way only."),
        ]
    strip = (
        f"holds the examples, each above the class's {quantity}. Choose one to see its own scores. ✗ marks a mistake."
    )
    return [*entries, ("The strip", strip)]


REVEL: Entries = [
    (
        "LIME and SHAP",
        "split an example into features, switch some of them off, and fit a simple model to how yours responds. They "
        "often disagree. The sentence at the top says which to believe here, if either.",
    ),
    (
        "The radar",
        "scores each method on five metrics, and further out is better. Point at a metric in the table to read what it "
        "measures. Grey is the same explanation with its weights shuffled, so a method near it tells you little.",
    ),
    (
        "The heat maps",
        "show what each method says. Blue features raise the class's probability, and orange ones lower it.",
    ),
    (
        "What if",
        "checks them against the model: switch features off, and compare what each expected with what happens.",
    ),
]

AUDIT: Entries = [
    (
        "A concept",
        "is something that a person can recognise in an example. Its effect is how far a class's probability falls "
        "when it is taken out.",
    ),
    ("Findings", "are the clear effects, with the most important first. Choose one to see that class's concepts."),
    (
        "A possible shortcut",
        "is a concept that is enough, on its own, to turn examples of other classes into this one. Only you can say "
        "whether the class ought to depend on it.",
    ),
    ("Overview", "has every class and concept. Mistakes shows what the confused examples have in common."),
    ("Not tested", "lists what the audit could have missed. Finding nothing does not prove that a model is sound."),
]
