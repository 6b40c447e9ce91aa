"""Sharing out a class's passes: a first look at every candidate, then a full test of those that may matter most."""

from collections.abc import Mapping, Sequence

from icswidget.auditing.concept_tester import Candidate, ConceptTester, Tested
from icswidget.auditing.plan import Plan
from icswidget.support.progress import track


def screened(
    plan: Plan, testers: Sequence[ConceptTester], orders: Mapping[Candidate, list[int]], spent: int
) -> dict[Candidate, list[Tested]]:
    """Test each candidate in each model. `orders` has the examples to test it on. All models get the same ones.

    The class's cues have already `spent` some of its passes.
    """

    def owner(candidate: Candidate) -> ConceptTester:
        return next((tester for tester in testers if tester.audited_model.name == candidate.owner), testers[0])

    tests: dict[Candidate, list[Tested]] = {}
    chosen = [candidate for candidate in orders if plan.thorough or candidate.asked or candidate.to_paste]
    looks = {
        candidate: owner(candidate).first_few(candidate, order)
        for candidate, order in orders.items()
        if candidate not in chosen
    }
    with track("Taking a first look", len(looks), plan.progress and bool(looks)) as advance:
        for candidate, few in looks.items():
            tests[candidate] = [tester.test(candidate, few, few == orders[candidate]) for tester in testers]
            advance(1)

    left = len(testers) * plan.allowance(testers[0].experiment.target) - spent
    left -= sum(owner(candidate).passes(candidate, looks.get(candidate, order)) for candidate, order in orders.items())
    glanced = [candidate for candidate, by_model in tests.items() if not by_model[0].test.full]
    interests = {candidate: max(tested.interest for tested in tests[candidate]) for candidate in glanced}
    rechecked = testers[0].experiment.rules.most_rechecked if plan.has_pictures else 0
    always = plan.rules.always_tested_beside_cues if spent and plan.has_pictures else plan.rules.always_tested
    ranked = sorted(glanced, key=lambda candidate: -interests[candidate])
    if spent and plan.has_pictures:  # nearly any class suffers from a blur, so what was found in this one says more
        ranked.sort(key=lambda candidate: not (candidate.found and interests[candidate] >= plan.rules.large))
    for place, candidate in enumerate(ranked):
        known = len(looks[candidate]) if candidate.found else 0  # what a first look has covered is remembered
        more = owner(candidate).passes(candidate, orders[candidate][known:]) + rechecked
        is_affordable = place < always * len(testers) or more <= left
        if interests[candidate] >= plan.rules.least_interest and is_affordable:
            chosen.append(candidate)
            left -= more

    with track("Testing the concepts", len(chosen), plan.progress) as advance:
        for candidate in chosen:
            tests[candidate] = [tester.test(candidate, orders[candidate], True) for tester in testers]
            advance(1)
    return {candidate: tests[candidate] for candidate in orders}
