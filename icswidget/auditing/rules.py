"""Every threshold that an audit's flags and findings depend on. flags.py and shortcuts.py give the reasons."""

from icswidget.support.records import Record


class AuditRules(Record, frozen=True):
    """A result keeps the rules that it was made with. A share that is "turned" is of other classes' examples."""

    # Which cues are flagged.
    least_flipped: float = 0.12  # of the right answers, beyond the control
    least_flipped_by_surroundings: float = 0.2  # since an outline can cut off a part of the subject
    least_flipped_by_column: float = 0.2  # since an honest column can flip nearly as many
    least_flipped_if_natural: float = 0.3  # for a cue that the subject could account for
    most_answers: float = 0.5  # the same for a column, unless its values give a class away
    rivals: int = 2  # other columns that flip half as many, and so show that it is one among several
    explained: float = 0.75  # the share of a cue's flips that a plainer cue must have, to stand for it
    least_following: float = 0.4  # of the answers that flip, which must go where the cue points
    fewest_right: int = 6  # answers among the examples that are swapped
    most_lost_to_control: float = 1 / 3  # of the right answers; beyond it, the operation itself is too harsh
    most_lost_to_moving: float = 0.25  # the same for surroundings, where it shows that the outlines cut the subject

    # Which regions of signals, volumes and token ids are flagged, and which annotations.
    small: float = 0.25  # the largest share of an example that a shortcut's region may take up
    fewest_pasted: int = 6
    turned_if_constant: float = 0.6  # a region that keeps its place
    turned_otherwise: float = 0.85  # a region that has no stand-in
    turned_by_estimate: float = 0.6  # an annotated concept
    commoner: float = 12  # times, in the class than outside it, for an annotated concept
    overlap: float = 0.7  # between a region and its usual place, by intersection over union
    common: float = 0.55  # of the class's examples
    nearly_all: float = 0.95
    intact: float = 0.7  # of other classes' examples, which keep their class when the same place is covered

    # How findings are ranked and compared.
    least_listed: float = 0.03  # of the right answers, that a phrase, format or column with no flag must flip
    fewest_listed: int = 5  # the same as a count
    large: float = 0.15  # an effect that an answer rests on
    shrunk: float = 4  # an effect that is this many times smaller in another model is mostly gone

    # What is said of groups.
    least_gap: float = 0.03  # in accuracy, between a group and the rest of its class
    least_group_gap: float = 0.02  # in a class's mean probability, for stand-ins to be looked for
    least_carried: float = 0.05  # the share of that gap that a stand-in must account for

    # When a test stops early.
    cheap: float = 2e11  # multiply-adds; a class is cheap, and its cues are tested in full, if that takes no more
    passes_each: float = 7.2  # at this many passes for each of its examples
    cue_risk: float = 0.05  # the chance, at most, of stopping a cue that could have been flagged
    shown_by_one: float = 2.25  # over the root of n: the mean move that n examples can be relied on to show
    shown_if_cheap: float = 0.1  # and no more than this in a cheap class
    concept_risk: float = 0.2  # the chance, at most, of stopping a concept that moves its examples by that much
    least_interest: float = 0.01  # that the leading concept needs, to be tested in full whatever its size
    trial: int = 5  # examples that a small region is first pasted onto
    promising: float = 0.4  # the share of those that it must turn, to be pasted onto more
