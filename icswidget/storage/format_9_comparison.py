"""The migration of a comparison of methods, and of a quiz, from format 9 to format 10."""

from collections.abc import Callable
from typing import Any

from scipy.special import softmax

Content = dict[str, Any]

# Format 9 recorded no rules. These are the ones that its release judged by, and they must never change.
_COMPARISON_RULES = {
    "voters": ("local_fidelity", "robustness"),
    "least_lead": 0.01,
    "vote_level": 0.02,
    "level": 0.05,
    "warned_share": 0.5,
    "shuffle_errors": 2.0,
    "stray_gap": 0.3,
    "alike": 0.5,
    "least_robustness": 0.8,
    "wanted_robustness": 0.9,
    "most_growth": 16,
    "most_to_settle": 1000,
    "spare_errors": 0.84,
    "jackknife_groups": 20,
    "faintest": 0.1,
}
_QUIZ_RULES = {"level": 0.05, "fewest_voters": 5}


def _comparison_from_9(old: Content) -> Content:
    """Format 9 listed the details in the order of the table of examples."""
    pairs = zip(old["examples"].index, old["details"], strict=True)
    details = {int(position): _example_from_9(example) for position, example in pairs}
    return {**old, "details": details, "rules": _COMPARISON_RULES}


def _example_from_9(old: Content) -> Content:
    """Format 9 could leave out the probabilities, which were then the softmax of the logits."""
    runs = [{**run, "prescription": _prescription_from_9(run)} for run in old["runs"]]
    return {"probabilities": softmax(old["logits"]), **old, "runs": runs, "withheld": {}}


def _prescription_from_9(run: Content) -> Content | str:
    """Format 9 spread a prescription over four fields of its run."""
    if run["no_prescription"] is not None:
        return run["no_prescription"]
    logits = run["prescribed_logits"]
    probabilities = run.get("prescribed_probabilities", softmax(logits))
    return {"mask": run["prescription"], "logits": logits, "probabilities": probabilities}


def _quiz_from_9(old: Content) -> Content:
    """Format 9 could leave out the notes."""
    return {"notes": [], **old, "rules": _QUIZ_RULES}


STEPS: dict[str, Callable[[Content], Content]] = {"revel result": _comparison_from_9, "quiz result": _quiz_from_9}
