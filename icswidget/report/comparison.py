"""A comparison of explanation methods in words: its notes, its advice and its printout."""

from collections.abc import Mapping, Sequence

import pandas as pd

from icswidget.comparing.decision import (
    BudgetNeeds,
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
from icswidget.support.wording import first_few, fixed, listed, plural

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


def attribution_units(class_names: Sequence[str], target: int) -> str:
    quantity = "log-odds" if len(class_names) == 2 else "centred logit"
    return f"{quantity} of {class_names[target]}"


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
        needs = budget_advice(comparison.budget_needs(split), comparison.rules)
        sentences.append(f"With {split}: {needs}" if len(comparison.splits) > 1 else needs)
    return " ".join(sentences)


def budget_advice(needs: BudgetNeeds, rules: ComparisonRules) -> str:
    """Say how many evaluations each method of a sweep needs."""
    if not needs.is_measured:
        return "Robustness needs two repeats or more, and weights that are not all zero."
    enough = []
    for method, budget in needs.enough.items():
        amount = f"{budget:,} or fewer" if budget == needs.lowest else f"{budget:,}"
        enough.append(f"{amount} for {method}")
    if enough:
        sentence = f"The evaluations that give a robustness of {rules.wanted_robustness} are {listed(enough)}."
    else:
        sentence = f"No method reaches a robustness of {rules.wanted_robustness}."
    short = [f"{method} has only {fixed(robustness, 3)}" for method, robustness in needs.short.items()]
    return f"{sentence} At {needs.highest:,} evaluations, {listed(short)}." if short else sentence


_VERDICTS = {
    MethodVerdict.TRUST_NONE: "Trust no method here.",
    MethodVerdict.SOUND_ALONE: "{} does better than its own weights shuffled.",
    MethodVerdict.NOT_JUDGED: "{} cannot be judged yet.",
    MethodVerdict.PREFER_ONE: "Prefer {} here.",
    MethodVerdict.TIE: "{} are tied here.",
}


def decision_sentences(decision: Decision, rules: ComparisonRules) -> list[str]:
    """Give the verdict, and then its reasons."""
    sentences = [_VERDICTS[decision.verdict].format(listed(decision.preferred))]
    if decision.tie:
        sentences += _tie_sentences(decision.tie, decision, rules)
    for method, loss in decision.losses.items():
        sentences.append(_loss_sentence(method, loss, decision))
    if decision.repeats == 1:
        sentences.append("One repeat cannot show robustness, which is the surest sign: try repeats=5.")
    if unsteadiness := decision.unsteadiness:
        sentences.append(
            f"Repeats disagree for every method, with a robustness of {fixed(unsteadiness.robustness)} at best: try "
            f"evaluations={unsteadiness.evaluations} before relying on one."
        )
    return sentences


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


def _tie_sentences(tie: MethodTie, decision: Decision, rules: ComparisonRules) -> list[str]:
    """Say why it is a tie, and what would settle it."""
    if tie.remedy is TieRemedy.TOO_LITTLE:
        return ["One example with two repeats is too little to judge by: try repeats=5."]
    if trade_off := tie.trade_off:
        why = (
            f"{trade_off.method} leads on {_gaps_in_words(trade_off.leads)} and {trade_off.rival} on "
            f"{_gaps_in_words(trade_off.lags)}, and neither lead clearly outweighs the other."
        )
    else:
        subject = "None" if len(decision.preferred) > 2 else "Neither"
        why = f"{subject} leads clearly on {listed([metric_words(key) for key in tie.metrics], 'or')}."
    return [why, _remedy_sentence(tie, decision.evaluations, rules)]


def _remedy_sentence(tie: MethodTie, evaluations: int, rules: ComparisonRules) -> str:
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
