"""The caveats of a concept result in words."""

from collections.abc import Sequence

from icswidget.cav.caveats import CavCaveat
from icswidget.discovery.checking import DiscoveryCaveat
from icswidget.report.notes import Wordings
from icswidget.support.wording import first_few, plural, signed


def _some(names: Sequence[str]) -> str:
    return first_few([repr(name) for name in names])


def _not_all_check(others: int, held_out: int, capped: bool) -> str:
    why = "copies and near-copies count once, and not at all if one of them shaped the concepts"
    if capped:
        why = f"at most {held_out} are"
    return f"Of {others:,} examples that could check the concepts, {held_out:,} do, since {why}."


def _no_ics(concepts: Sequence[str], cause: str) -> str:
    each = "in each case, " if len(concepts) > 1 else ""
    return f"There is no ICS for {_some(concepts)}: {each}{cause}."


CONCEPT_CAVEATS: Wordings = {
    DiscoveryCaveat.FITTED_AND_HELD_OUT: lambda layer, fitted, examples, held_out: (
        f"The concepts were found at the layer {layer} in {fitted:,} of the {examples:,} examples, "
        f"and are checked on {plural(held_out, 'other')}."
    ),
    DiscoveryCaveat.NOT_ALL_CHECK: _not_all_check,
    DiscoveryCaveat.ROWS_OF_ONE_CLASS: (
        "Nearly all of these rows are in the class, and a value that they all share cannot show up, since a "
        "group's columns are taken from other rows. Add rows of the other classes."
    ),
    DiscoveryCaveat.MOSTLY_OTHER_CLASSES: (
        "The model puts only {share:.0%} of these examples in the class, so the concepts are mostly those of "
        "other classes, and their effects are diluted. To see what the class has, pass its own examples."
    ),
    DiscoveryCaveat.NOT_PASTED: lambda concepts: (
        f"There is no pasting for {_some(concepts)}. It needs two held-out examples of the class with the "
        "concept, and two of the same shape that the model puts in other classes."
    ),
    DiscoveryCaveat.NONE_NEEDED: (
        "No found concept is shown to matter alone. A model often has several cues, any of which is enough. Merge some "
        "to cover them together, paste them onto other classes, or give more examples."
    ),
    CavCaveat.LOST_TO_CORRECTION: lambda concepts, among: (
        f"{_some(concepts)} would count as encoded if tested alone, but not among {among} concepts. "
        "More items, or more permutations, would settle it."
    ),
    CavCaveat.NO_LABELS: (
        "The annotations have no labels, so a concept that merely goes with a class can seem to matter. Pass "
        "labels= if an item's class shows in it apart from these concepts, as an object does in a picture."
    ),
    CavCaveat.HIDDEN_BY_LABEL: lambda concept, held, free: (
        f"Holding the label fixed makes effects much smaller, such as that of {concept!r} ({signed(held, 2)} against "
        f"{signed(free, 2)}). That is right if the class shows in an item apart from these concepts. If the label is a "
        "result of them, as a rating or a price is, leave out labels=."
    ),
    CavCaveat.OUTSIDE_ANNOTATED: (
        "The model's outputs for most examples lie outside those for the annotated items, so adjusted "
        "effects may not carry over to them. Annotate some items like the examples."
    ),
    CavCaveat.WHOLE_MODEL: (
        "The model's head could not be run alone here, so the whole model ran at each step: right, but slow."
    ),
    CavCaveat.BYPASSED: (
        "Some paths bypass this layer. They keep the example's own values, and no concept is credited with them."
    ),
    CavCaveat.ROUGH_INTEGRAL: (
        "The integration error is large, up to {error:.3g}, for {rough} of {examples} examples, so their scores are "
        "rough. Use more steps or a later layer."
    ),
    CavCaveat.APPROXIMATE_ENTROPY: (
        "The max_entropy baseline is approximate here: its probabilities are within {unevenness:.2g} of uniform."
    ),
    CavCaveat.BASELINE_ADDS: (
        "Where a concept is absent (negative presence), this baseline adds it instead of removing it."
    ),
    CavCaveat.SATURATED: (
        "The prediction is saturated: a small move hardly changes it, so scores near zero prove little here."
    ),
    CavCaveat.LITTLE_TO_EXPLAIN: (
        "The probability is nearly the same at the baseline, so there is little to explain by ICS. "
        "Try another class or baseline."
    ),
    CavCaveat.ATYPICAL_BASELINE: (
        "The baseline has a probability of {start:.3f}, where the negatives that it is made of average {usual:.2f}. "
        "So it is not typical of them, and ICS may mislead. Pass some negatives as baseline= to check."
    ),
    CavCaveat.HOLDS_EXAMPLES: (
        "The concept {concept!r} holds {shared} of the very examples being explained, which flatters its score."
    ),
    CavCaveat.EMPTY_PROBES: (
        "For {concept!r}, {empty} probes were regularised to nothing; each uses its strongest single feature."
    ),
    CavCaveat.NO_ICS: _no_ics,
    CavCaveat.ALIKE: (
        "{first!r} and {second!r} are nearly the same direction at this layer (cosine {cosine:.2f}), so their ICS "
        "counts the same thing twice."
    ),
    CavCaveat.MORE_ALIKE: "{pairs} more pairs of concepts are nearly the same.",
    CavCaveat.NEEDS_LAYER: lambda concepts: (
        f"There is no test of {_some(concepts)}. A concept that is given as items or a phrase, or that was found, "
        "needs a layer, and this model has none that can be read. Give it as an edit, or in ics.Annotations."
    ),
    CavCaveat.PRESENCE_GUESSED: lambda guessed, examples, columns: (
        f"Annotations are lacking for {guessed:,} of the {plural(examples, 'example')}. With no layer to look in, "
        f"whether they have a concept is judged from {'their columns and ' if columns else ''}the model's output, and "
        "the intervals allow for the doubt. Annotate the examples themselves to remove it."
    ),
    CavCaveat.ONE_SHIFT: (
        "An adjusted effect takes a concept to shift the model's output alike in similar examples of one class. Trees "
        "often do not, so for examples that were chosen by the model's answer it can be off by more than its "
        "interval. Where an edit such as ics.edits.SetColumn can take the concept out, measure it with that."
    ),
    CavCaveat.NONE_FOUND: (
        "No concepts could be found, since that needs a layer and this model has none that can be read. Ready-made "
        "edits are measured instead. Pass edits of your own, or ics.Annotations, as the concepts."
    ),
    CavCaveat.COLUMNS_SCREENED: (
        "Of the {columns:,} columns, only the {kept} that moved the model's outputs most in a trial on some of the "
        "examples were measured. To measure another, add an ics.edits.ShuffleColumn for it."
    ),
    CavCaveat.SHUFFLED_WITHIN: (
        "Columns are shuffled among the examples themselves, so rises and falls largely cancel in the mean, even for "
        "a column that matters. Look at single examples, or pass examples of one class with other rows as negatives=, "
        "which the values are then drawn from."
    ),
}
