"""Sharing out a class's passes: a first look at every concept, then a full test of those that may matter most."""

from collections.abc import Mapping, Sequence

from icswidget.auditing.candidates import Candidate
from icswidget.auditing.testing import Tested, Tester, interest, is_promising
from icswidget.support.progress import track

PASSES_EACH = 4.0  # for each example of the class
_CHEAP = 2e11  # multiply-adds that any class may use, however few its examples
_ALWAYS = 2  # concepts that are tested in full, whatever that costs
_LEAST_INTEREST = 0.01


def staged(
    testers: Sequence[Tester], orders: Mapping[Candidate, list[int]], progress: bool
) -> dict[Candidate, list[Tested]]:
    """Each concept's test in each model. `orders` has the examples to test it on. All models get the same ones."""
    tests, spent = dict[Candidate, list[Tested]](), dict[Candidate, int]()
    with track("Taking a first look", len(orders), progress) as advance:
        for candidate, order in orders.items():
            owner = next((tester for tester in testers if tester.subject.name == candidate.owner), testers[0])
            few = order[: max(2, len(owner.first_few(candidate, order)))]
            if candidate.found or not candidate.asked:
                tests[candidate] = [tester.test(candidate, few, False) for tester in testers]
                spent[candidate] = _passes(candidate, few) + tests[candidate][0].trial.pasted
            advance(1)
    dearest = max(tester.subject.engine.model.network.trace.multiply_adds for tester in testers)
    left = len(testers) * max(PASSES_EACH * len(testers[0].source), _CHEAP / max(1, dearest)) - sum(spent.values())
    sizes = {candidate: max(map(interest, found)) for candidate, found in tests.items() if not candidate.asked}
    chosen = [candidate for candidate in orders if candidate.asked]
    for place, candidate in enumerate(sorted(sizes, key=lambda candidate: -sizes[candidate])):
        more = _passes(candidate, orders[candidate]) - spent[candidate] * bool(candidate.found)
        if sizes[candidate] >= _LEAST_INTEREST and (place < _ALWAYS * len(testers) or more <= left):
            chosen.append(candidate)
            left -= more
    with track("Testing the concepts", len(chosen), progress) as advance:
        for candidate in chosen:
            pasting = any(map(is_promising, tests.get(candidate, ())))
            tests[candidate] = [tester.test(candidate, orders[candidate], True, pasting) for tester in testers]
            advance(1)
    return {candidate: tests[candidate] for candidate in orders}


def _passes(candidate: Candidate, examples: Sequence[int]) -> int:
    return len(examples) * (2 if candidate.found else 1)
