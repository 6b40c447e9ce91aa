"""Sharing out a class's passes: a first look at every concept, then a full test of those that may matter most."""

from collections.abc import Mapping, Sequence

from icswidget.auditing.candidates import Candidate
from icswidget.auditing.subjects import Subject
from icswidget.auditing.testing import Tested, Tester, interest
from icswidget.support.progress import track

PASSES_EACH = 3.6  # for each example of the class
_CHEAP = 2e11  # multiply-adds that any class may use, however few its examples
_ALWAYS = 2  # concepts that are tested in full, whatever that costs
_LEAST_INTEREST = 0.01


def allowance(subjects: Sequence[Subject], examples: int) -> float:
    """The passes that one model's concepts may use in a class of this size."""
    dearest = max(subject.engine.model.network.trace.multiply_adds for subject in subjects)
    return max(PASSES_EACH * examples, _CHEAP / max(1, dearest))


def staged(
    testers: Sequence[Tester], orders: Mapping[Candidate, list[int]], thorough: bool, progress: bool
) -> dict[Candidate, list[Tested]]:
    """Each concept's test in each model. `orders` has the examples to test it on. All models get the same ones."""

    def owner(candidate: Candidate) -> Tester:
        return next((tester for tester in testers if tester.subject.name == candidate.owner), testers[0])

    tests = dict[Candidate, list[Tested]]()
    chosen = [candidate for candidate in orders if thorough or candidate.asked or candidate.to_paste]
    looks = {one: owner(one).first_few(one, order) for one, order in orders.items() if one not in chosen}
    with track("Taking a first look", len(looks), progress and bool(looks)) as advance:
        for candidate, few in looks.items():
            tests[candidate] = [tester.test(candidate, few, few == orders[candidate]) for tester in testers]
            advance(1)
    left = len(testers) * allowance([tester.subject for tester in testers], len(testers[0].dataset))
    left -= sum(owner(one).passes(one, looks.get(one, order)) for one, order in orders.items())
    sizes = {candidate: max(map(interest, found)) for candidate, found in tests.items() if not found[0].trial.full}
    for place, candidate in enumerate(sorted(sizes, key=lambda candidate: -sizes[candidate])):
        # What a first look has covered is remembered.
        more = owner(candidate).passes(candidate, orders[candidate][len(looks[candidate]) * bool(candidate.found) :])
        if sizes[candidate] >= _LEAST_INTEREST and (place < _ALWAYS * len(testers) or more <= left):
            chosen.append(candidate)
            left -= more
    with track("Testing the concepts", len(chosen), progress) as advance:
        for candidate in chosen:
            tests[candidate] = [tester.test(candidate, orders[candidate], True) for tester in testers]
            advance(1)
    return {candidate: tests[candidate] for candidate in orders}
