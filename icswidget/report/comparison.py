"""A comparison of explanation methods in words: its notes, its advice and its printout."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from icswidget.comparing.decision import (
    Decision,
    LossReason,
    MethodLoss,
    MethodTie,
    MethodVerdict,
    TieRemedy,
)
from icswidget.comparing.metrics import measured_in
from icswidget.comparing.metrics.base import MissingReason
from icswidget.comparing.result import ComparisonCaveat, MethodComparison
from icswidget.comparing.rules import ComparisonRules
from icswidget.report.notes import Wordings, note_sentences
from icswidget.report.printing import Printout
from icswidget.support.wording import class_words, first_few, fixed, listed, plural

ON_COMMON_GRID = (
    "Superpixels lie in different places in each picture, so their values are shared among the cells of one grid."
)
_ONE_LABEL = "{output_note} “{label}” is explained, as one of two classes."
_ZERO = "A probability of exactly 0 has no logit, and is read as"


def _half_a_vote(votes: int) -> str:
    return f"{_ZERO} half a vote in {votes:,}, which is {0.5 / votes:.3g}."


def _equals_fill(counts: Mapping[str, int], examples: int, averaged: bool, sampled: bool) -> str:
    if examples > 1:
        names = [f"“{name}” in {plural(count, 'example')}" for name, count in counts.items()]
    else:
        names = [f"“{name}”" for name in counts]
    if sampled:
        remedy = 'The background was sampled. To average over all of it, pass fill="background".'
    elif averaged:
        remedy = "Use a background in which it varies."
    else:
        remedy = 'To see what it adds, average over other values with fill="background" and background=.'
    return (
        "A feature that equals its fill must score 0, apart from noise, however much the model relies on it. "
        f"That holds for {first_few(names)}. {remedy}"
    )


_CAVEATS: Wordings = {
    ComparisonCaveat.CHOSEN_LABEL: _ONE_LABEL,
    ComparisonCaveat.COMMONEST_LABEL: (
        f"{_ONE_LABEL} It is the one that most often scores highest; choose another with target=."
    ),
    ComparisonCaveat.ZERO_AS_HALF_A_VOTE: _half_a_vote,
    ComparisonCaveat.ZERO_AS_A_MILLIONTH: f"{_ZERO} 1e-6.",
    ComparisonCaveat.ZERO_AS_HALF_THE_SMALLEST: (
        f"{_ZERO} half the example's smallest other probability, or as 0.005 if that is less."
    ),
    ComparisonCaveat.EQUALS_FILL: _equals_fill,
}


def comparison_notes(comparison: MethodComparison) -> tuple[str, ...]:
    return note_sentences(comparison.notes, _CAVEATS)


def reason_words(comparison: MethodComparison) -> dict[str, str]:
    """Give the words for each reason that a score can be missing."""
    leaf_k = comparison.settings["leaf_k"]
    words = {
        MissingReason.NO_WEIGHTS: "all weights are zero",
        MissingReason.ONE_REPEAT: "there is only one repeat",
        MissingReason.ONE_FEATURE: "there is only one feature",
        MissingReason.NEVER_CHANGES: "the explanation never changes class",
        MissingReason.OTHER_ORDER: (
            "the class changes only when features are removed in another order than the metric's"
        ),
        MissingReason.NO_NEIGHBOUR: "no neighbour has the model's class",
        MissingReason.STARTS_BELOW_HALF: "the explanation's probability starts at or below 0.5",
        MissingReason.STAYS_ABOVE_HALF: f"the {leaf_k} largest features do not bring the probability to 0.5",
    }
    return {reason.value: text for reason, text in words.items()}


def missing_table(comparison: MethodComparison) -> pd.DataFrame:
    """Make the table of missing scores, with its reasons in words."""
    return comparison.missing.replace({"reason": reason_words(comparison)})


def attribution_units(comparison: MethodComparison, target: int | None) -> str:
    """Say what the attributions add to. With no `target`, each example has its own class."""
    names = comparison.class_names
    subject, rival, is_mixed = explained_classes(comparison, target)
    if len(names) > 2 and rival is None:
        return f"score for {subject} (centred logit)"
    units = log_odds_units(comparison, target)
    return f"{units}, or its centred logit where the two are the same" if is_mixed and len(names) > 2 else units


def log_odds_units(comparison: MethodComparison, target: int | None) -> str:
    subject, rival, _ = explained_classes(comparison, target)
    return f"log-odds of {subject}" if rival is None else f"log-odds of {subject} against {rival}"


class ExplainedClasses(NamedTuple):
    subject: str
    rival: str | None
    is_mixed: bool  # whether only some of the examples have a rival


def explained_classes(comparison: MethodComparison, target: int | None) -> ExplainedClasses:
    """Name the class that is explained over all examples, and the one that it is set against."""
    examples = comparison.examples
    targets = examples["target"] if target is None else pd.Series(target, examples.index)
    rivals = examples.get("versus", targets)
    has_rival = rivals != targets

    def named(classes: pd.Series, several: str) -> str:
        names = comparison.class_names
        return class_words(names[classes.iat[0]], names) if classes.nunique() == 1 else several

    subject = named(targets, "each example's predicted class")
    if not has_rival.any():
        return ExplainedClasses(subject, None, False)
    return ExplainedClasses(subject, named(rivals, "the example's versus"), not has_rival.all())


def importance_title(method: str, units: str) -> str:
    return f"{method}: mean size, in {units}"


def comparison_printout(comparison: MethodComparison, missing: pd.DataFrame) -> Printout:
    """Lay out a result for a cell. `missing` is its table of missing scores, in words."""
    settings = comparison.settings
    examples = len(comparison.examples)
    noun = "examples" if examples > 1 else "example"
    title = f"{examples} {noun}, {settings['repeats']} repeats. {comparison_advice(comparison)}"
    notes = list(comparison_notes(comparison))
    is_output_told = settings["output_note"] in " ".join(notes)
    for (method, metric, reason), count in missing.groupby(["method", "metric", "reason"], sort=False).size().items():
        notes.append(f"{count} of {method}'s {metric} values {'is' if count == 1 else 'are'} missing: {reason}.")
    if not is_output_told:
        notes.append(settings["output_note"])
    keys = [metric.key for metric in measured_in(comparison.scores)]
    return title, comparison.summary[keys], notes, ()


def comparison_advice(comparison: MethodComparison) -> str:
    if not comparison.is_sweep:
        return " ".join(decision_sentences(comparison.decision(), comparison.rules))
    sentences = []
    for split in comparison.splits:
        needs = budget_advice(comparison, split)
        sentences.append(f"With {split}: {needs}" if len(comparison.splits) > 1 else needs)
    return " ".join(sentences)


def budget_advice(sweep: MethodComparison, split: str) -> str:
    """Say how many evaluations each method of a sweep needs, in terms of the budgets that were run."""
    needs = sweep.budget_needs(split)
    rules = sweep.rules
    used = [part.cost["evaluations"] for setting, part in sweep.parts.items() if setting.features == split]
    exact = {budgets.iat[0] for budgets in used if budgets.nunique() == 1}

    def named(budget: int, noun: str = "") -> str:
        return f"{budget:,}{noun}" if budget in exact else "the automatic budget"

    if not needs.is_measured:
        return "Robustness needs two repeats or more, and weights that are not all zero."
    enough = []
    for method, budget in needs.enough.items():
        lowest = " (the lowest that was run)" if budget == needs.lowest else ""
        enough.append(f"{named(budget)} for {method}{lowest}")
    if enough:
        sentence = f"The evaluations that give a robustness of {rules.wanted_robustness} are {listed(enough)}."
    else:
        sentence = f"No method reaches a robustness of {rules.wanted_robustness}."
    short = [f"{method} has only {fixed(robustness, 3)}" for method, robustness in needs.short.items()]
    return f"{sentence} At {named(needs.highest, ' evaluations')}, {listed(short)}." if short else sentence


_VERDICTS = {
    MethodVerdict.TRUST_NONE: "Trust no method here.",
    MethodVerdict.SOUND_ALONE: "{} does better than its own weights shuffled.",
    MethodVerdict.NOT_JUDGED: "{} cannot be judged yet.",
    MethodVerdict.PREFER_ONE: "Prefer {} here.",
    MethodVerdict.TIE: "{} are tied here.",
}


def decision_sentences(decision: Decision, rules: ComparisonRules, swept: bool = False) -> list[str]:
    """Give the verdict, then its reasons, and one thing to try at the most. A sweep's curve says what to try."""
    sentences = [_VERDICTS[decision.verdict].format(listed(decision.preferred))]
    if decision.tie:
        sentences.append(_tie_sentence(decision.tie, decision))
        if not decision.unsteadiness and not swept:
            sentences.append(_remedy_sentence(decision.tie, decision.evaluations, rules))
    for method, loss in decision.losses.items():
        sentences.append(_loss_sentence(method, loss, decision))
    if decision.repeats == 1:
        sentences.append("One repeat cannot show robustness, which is the surest sign: try repeats=5.")
    if unsteadiness := decision.unsteadiness:
        remedy = "" if swept else f": try evaluations={unsteadiness.evaluations} before relying on one"
        robustness = fixed(unsteadiness.robustness)
        sentences.append(f"Repeats disagree for every method, with a robustness of {robustness} at best{remedy}.")
    return sentences


_PLAIN_LEADS = {"local_fidelity": "follows the model more closely", "robustness": "changes less from run to run"}


def plain_reason(decision: Decision, swept: bool) -> str:
    """Say in a few words, and with no metric, what stands behind the verdict or what to make of it."""
    reason = _plain_reason(decision)
    if not decision.unsteadiness or not decision.preferred:
        return reason
    remedy = "" if swept else f": try {decision.unsteadiness.evaluations:,} evaluations"
    return f"{reason} Yet no map is steady{remedy}.".strip()


def _plain_reason(decision: Decision) -> str:
    if decision.verdict is MethodVerdict.TRUST_NONE:
        if all(loss.reason is LossReason.WARNED for loss in decision.losses.values()):
            return "The maps carry warnings: see the notes."
        return "No map is both free of warnings and clearly better than chance."
    if decision.verdict is MethodVerdict.NOT_JUDGED:
        return "One repeat is too little to judge by."
    if decision.verdict is MethodVerdict.TIE:
        return "Believe what their maps have in common."
    if decision.verdict is MethodVerdict.SOUND_ALONE:
        return "There is no other method to set it against."
    method, loss = next(iter(decision.losses.items()))
    if loss.matchup and loss.matchup.method in decision.preferred:
        leads = [_PLAIN_LEADS.get(key, f"leads on {metric_words(key)}") for key in loss.matchup.leads]
        return f"Compared with {method}, it {listed(leads)}."
    if loss.stray:
        return f"{method} follows the model far less closely."
    if loss.reason is LossReason.WARNED:
        return f"{method} carries warnings: see the notes."
    if loss.reason is LossReason.AT_CHANCE:
        return f"{method} is not clearly better than chance."
    return "No other method beats it."


def metric_words(key: str) -> str:
    """Name a metric as it stands in a sentence. A file may hold one that this version does not have."""
    known = measured_in([key])
    return known[0].label.lower() if known else key


def _gaps_in_words(gaps: Mapping[str, float]) -> str:
    return listed([f"{metric_words(key)} (by {fixed(size, 3)})" for key, size in gaps.items()])


def _loss_sentence(method: str, loss: MethodLoss, decision: Decision) -> str:
    if matchup := loss.matchup:
        though = f", though it leads on {_gaps_in_words(matchup.lags)}" if matchup.lags else ""
        return f"{method} loses to {matchup.method} on {_gaps_in_words(matchup.leads)}{though}."
    subject = f"{method} loses, as it" if decision.preferred else method
    if stray := loss.stray:
        metrics = listed([metric_words(key) for key in stray.metrics])
        return (
            f"{subject} follows the model far less than {stray.rival} does: on {metrics} it avoids "
            f"{max(0, stray.share):.0%} of the error of its shuffled weights, and {stray.rival} avoids "
            f"{stray.rival_share:.0%}."
        )
    if loss.reason is LossReason.WARNED:
        return f"{subject} has a warning on half or more of its runs."
    return f"{subject} is not clearly better than its own weights shuffled."


def _tie_sentence(tie: MethodTie, decision: Decision) -> str:
    if tie.remedy is TieRemedy.TOO_LITTLE:
        return "One example with two repeats is too little to judge by."
    if trade_off := tie.trade_off:
        return (
            f"{trade_off.method} leads on {_gaps_in_words(trade_off.leads)} and {trade_off.rival} on "
            f"{_gaps_in_words(trade_off.lags)}, and neither lead clearly outweighs the other."
        )
    subject = "None" if len(decision.preferred) > 2 else "Neither"
    return f"{subject} leads clearly on {listed([metric_words(key) for key in tie.metrics], 'or')}."


def _remedy_sentence(tie: MethodTie, evaluations: int, rules: ComparisonRules) -> str:
    if tie.remedy is TieRemedy.TOO_LITTLE:
        return "Try repeats=5."
    if tie.remedy is TieRemedy.TOO_CLOSE:
        subject = "The two leads" if tie.trade_off else "They"
        return f"{subject} are within {rules.least_lead} of each other, so no budget is likely to settle it."
    if tie.remedy is TieRemedy.OUT_OF_REACH:
        return f"No budget within {rules.most_to_settle:,} repeats or examples is likely to settle it."
    if tie.remedy is TieRemedy.MORE_EXAMPLES:
        budget = f"about {tie.needed:,} examples"
    else:
        budget = f"repeats={tie.needed} ({tie.needed * evaluations:,} evaluations for each method and example)"
    where = "the sum of those leads" if tie.metric is None else metric_words(tie.metric)
    return f"If the gap of {fixed(tie.gap, 3)} in {where} is real, {budget} should settle it."
