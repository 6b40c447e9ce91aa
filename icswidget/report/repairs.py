"""A repair and a check, as tables and in words."""

import pandas as pd

from icswidget.cues.cue import Kind
from icswidget.cues.obstacles import Obstacle
from icswidget.effects.result import Caveat
from icswidget.repairing.checking import Checked, CheckRecord
from icswidget.repairing.outcome import Change, Outcome
from icswidget.report.checklist import obstacle_words
from icswidget.support.wording import class_words, first_few, plural

_STILL_LEANING = 0.1  # the gap between the accuracy as given and with the cues swapped
_COSTLY = 0.05  # of a class's accuracy
_PRINTED_CLASSES = 10
_OWN_EDIT_STEP = "Test it with an edit of your own instead, which needs no control."
_HARSH_CONTROL_STEPS = {
    Kind.COLUMN: "So the model reads the column. If its scale or coding has changed, audit again to renew the cue.",
    Kind.SURROUNDINGS: "Use other examples than a repair's, or test pictures that were really taken in other places.",
}


def _class_rows(repair: Outcome) -> dict[str, Change]:
    return {f"class: {name}": change for name, change in repair.by_class.items()}


def repair_table(repair: Outcome) -> pd.DataFrame:
    rows = {"as given": repair.given, "cues swapped": repair.swapped}
    rows |= {f"shortcut: {name}": change for name, change in repair.by_shortcut.items()}
    rows |= _class_rows(repair)
    return pd.DataFrame(
        [(row.examples, row.before, row.after, row.gain, row.low, row.high) for row in rows.values()],
        pd.Index(rows, name="accuracy"),
        ["examples", "before", "after", "change", "change_low", "change_high"],
    )


def short_repair_table(repair: Outcome) -> pd.DataFrame:
    """Of many classes, only those that lose most are kept."""
    rows = _class_rows(repair)
    return repair_table(repair).drop(sorted(rows, key=lambda name: rows[name].gain)[_PRINTED_CLASSES:])


def repair_verdict(repair: Outcome) -> str:
    if repair.helped:
        return "The repair helps where the cues mislead."
    if not repair.gains and repair.given.before - repair.swapped.before < _STILL_LEANING:
        cause = "swapping the cues costs your model little in these examples, so there was little to gain"
    elif not repair.beats_guessing:
        cause = "without the cues, what reaches the last layer is not shown to tell the classes apart"
    elif not repair.gains:
        cause = "what it gains with the cues swapped could be chance"
    else:
        cause = "it loses more on the examples as given than it gains with the cues swapped"
    return f"The repair does not help: {cause}. To be rid of the cues, cure the training data and train again."


def _from_to(change: Change) -> str:
    return f"from {change.before:.0%} to {change.after:.0%}"


def repair_sentences(repair: Outcome) -> list[str]:
    given, swapped = repair.given, repair.swapped
    sentences = [
        f"With the cues swapped, accuracy goes {_from_to(swapped)}. On the examples as given it goes "
        f"{_from_to(given)}. Each answer was measured with a layer that was fitted without that example."
    ]
    if repair.helped and given.gain <= -0.005:
        sentences.append(
            "Expect a fall as given: the shortcut flattered the model there, since its cue goes with the class. Where "
            "a cue is a fair hint in real use, the old model can be the better one, so test both on such data."
        )
    by_cost = sorted(repair.by_class.items(), key=lambda item: item[1].gain)
    if costly := [(name, change) for name, change in by_cost if change.gain <= -_COSTLY]:
        named = [f"{class_words(name, repair.by_class)} ({_from_to(change)})" for name, change in costly]
        sentences.append(f"The cost falls most on {first_few(named)}.")
    if repair.helped and given.after - swapped.after >= _STILL_LEANING:
        sentences.append(
            "The new model still does worse with the cues swapped, so a part of the shortcut may be left. ics.check "
            "on other examples will tell."
        )
    return sentences


def _cause(obstacle: Caveat) -> str:
    """An error's own message is a sentence already."""
    return (
        obstacle.facts["cause"]
        if obstacle.kind == Obstacle.CUE_FAILED
        else f"That is because {obstacle_words(obstacle)}"
    )


def unusable_words(name: str, obstacle: Caveat) -> str:
    return f"The shortcut {name!r} cannot be swapped here. {_cause(obstacle)} To repair the others, leave it out."


def _counts(checked: Checked) -> str:
    swapped, control = checked.swapped, checked.control
    counts = f"swapping it flips {swapped.flips:,} of {plural(swapped.right, 'right answer')}"
    return f"{counts}, against {control.flips:,} of {control.right:,} under its control" if control.right else counts


def check_reading(check: CheckRecord, checked: Checked) -> str:
    name = f"\u201c{checked.name}\u201d"
    if checked.obstacle:
        reading = f"{name} could not be tested, and so does not pass. {_cause(checked.obstacle)}"
        if checked.obstacle.kind == Obstacle.CONTROL_FAILS:
            reading += f" Here {_counts(checked)}. {_HARSH_CONTROL_STEPS.get(checked.kind, _OWN_EDIT_STEP)}"
        return reading
    verdict, side = ("passes", "within") if check.passes(checked) else ("fails", "over")
    share = f"{checked.flipped:.1%}"
    if checked.control.right:
        share = f"{share} more" if checked.flipped > 0 else "no more"
    limit = f"the limit of {100 * check.limit:g}%"
    return f"{name} {verdict}: {_counts(checked)}. That is {share}, which is {side} {limit}."


def check_table(check: CheckRecord) -> pd.DataFrame:
    rows = [
        (one.kind.value, not one.obstacle, check.passes(one), one.flipped, *one.swapped, *one.control)
        for one in check.shortcuts
    ]
    table = pd.DataFrame(
        rows,
        pd.Index([one.name for one in check.shortcuts], name="shortcut"),
        ["kind", "tested", "passed", "flipped", "right", "flips", "control_right", "control_flips"],
    )
    return table.assign(reading=[check_reading(check, one) for one in check.shortcuts])


def check_verdict(check: CheckRecord) -> str:
    count = len(check.shortcuts)
    failed = sum(not check.passes(one) for one in check.shortcuts)
    untested = sum(bool(one.obstacle) for one in check.shortcuts)
    which = plural(count, "shortcut") if failed in (0, count) else f"{failed:,} of {count:,} shortcuts"
    verdict = f"The check {'fails' if failed else 'passes'} on {which}"
    if untested:
        verdict += f", with {untested:,} not tested"
    return f"{verdict}. The model's accuracy is {check.accuracy:.0%}, which the check does not judge."
