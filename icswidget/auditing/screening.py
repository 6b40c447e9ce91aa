"""Testing a class's candidates, each on no more examples than its answer needs.

A stopped test gets no control and a p-value of 1, so it cannot add a false finding. Each class's most promising concept
is tested to the end in any case. Where testing a class in full takes under 200 billion multiply-adds, its cues are not
stopped, the level for concepts is at most 0.1, and none is stopped while it has moved its examples by 0.05 on average.
Cues are not stopped when two models are compared either, and a concept only when it falls short in both.

In a costly model, a test also ends when its effect is plain. It is looked at after 20, 40 and 80 examples, if those are
at most half of all. It stops if its interval lies beyond 0.05 and its p-value passes Bonferroni's correction. Each of
those looks gets a thirtieth of the error rate, and the last look the rest, and the p-value is divided by that share. A
sham or second way is first run on a third of its examples, and is not run at all for an effect whose p-value is too
large to pass the correction.

A region is pasted onto many examples only if it turns two of five in a trial.
"""

from collections.abc import Mapping, Sequence

from icswidget.auditing.concept_tester import Candidate, ConceptTester, Tested
from icswidget.auditing.plan import Plan
from icswidget.support.progress import track

_INTERIM = (20, 40, 80)  # numbers of examples after which a clear effect may end its test
_SPENT = 1 / 30  # the share of the error rate that each of those looks gets


def screened(
    plan: Plan, testers: Sequence[ConceptTester], orders: Mapping[Candidate, list[int]]
) -> dict[Candidate, list[Tested]]:
    """Test each candidate in each model. `orders` has the examples to test it on. All models get the same ones."""
    tests: dict[Candidate, list[Tested]] = {}
    with track("Testing the concepts", len(orders), plan.progress) as advance:
        for candidate, order in orders.items():
            if plan.thorough or candidate.asked or candidate.to_paste:
                tests[candidate] = [tester.test(candidate, order) for tester in testers]
            else:
                tests[candidate] = _sequential(testers, candidate, order)
            advance(1)
        if leader := _stopped_leader(plan, tests):
            tests[leader] = _until_clear(testers, leader, orders[leader])
    return tests


def _sequential(testers: Sequence[ConceptTester], candidate: Candidate, order: list[int]) -> list[Tested]:
    needed = max(tester.examples_needed(candidate, order) for tester in testers)
    if needed < len(order):
        return [tester.test(candidate, order[:needed], full=False) for tester in testers]
    return _until_clear(testers, candidate, order)


def _until_clear(testers: Sequence[ConceptTester], candidate: Candidate, order: list[int]) -> list[Tested]:
    """The looks share the error rate, so each p-value is divided by its look's share. Two models need all examples."""
    first = testers[0]
    if first.plan.is_cheap(first.experiment.target):
        return [tester.test(candidate, order) for tester in testers]
    looks = [count for count in _INTERIM if 2 * count <= len(order) and len(testers) == 1]
    for count in looks:
        tested = _at_share(first.test(candidate, order[:count], sequential=True), _SPENT)
        effect = tested.row.effect
        experiment = first.experiment
        is_notable = min(abs(effect.low), abs(effect.high)) >= experiment.rules.notable
        if effect.p <= experiment.rules.alpha / experiment.tests and is_notable and not effect.fails_recheck:
            return [tested]
    return [_at_share(tester.test(candidate, order, sequential=True), 1 - _SPENT * len(looks)) for tester in testers]


def _at_share(tested: Tested, share: float) -> Tested:
    effect = tested.row.effect
    p = effect.p / share
    return tested._replace(row=tested.row.replace(effect=effect.replace(p=1.0 if p > 1 else p)))


def _stopped_leader(plan: Plan, tests: Mapping[Candidate, list[Tested]]) -> Candidate | None:
    """Find the candidate that seems to matter most, if its test was stopped. Even a small effect is then worth knowing.

    Nearly any class suffers from a blur, so what was found in this class says more than an edit.
    """
    unasked = [candidate for candidate in tests if not candidate.asked]
    rivals = [candidate for candidate in unasked if candidate.found and plan.has_pictures] or unasked
    interests = {candidate: max(tested.interest for tested in tests[candidate]) for candidate in rivals}
    leader = max(interests, key=interests.__getitem__, default=None)
    is_worth_it = leader is not None and interests[leader] >= plan.rules.least_interest
    return leader if leader and is_worth_it and not tests[leader][0].test.full else None
