"""Sharing out a class's passes: a first look at every cue, then a full test of those that may matter most."""

from collections.abc import Mapping, Sequence

from icswidget.auditing.cue_tester import Cue, CueTester, Tested
from icswidget.auditing.plan import Plan
from icswidget.support.progress import track


def allowance(plan: Plan, examples: int) -> float:
    """Count the passes that one model's cues may use in a class of this size."""
    dearest = max(audited.model.network.trace.multiply_adds for audited in plan.models)
    return max(plan.rules.passes_each * examples, plan.rules.cheap / max(1, dearest))


def screened(plan: Plan, testers: Sequence[CueTester], orders: Mapping[Cue, list[int]]) -> dict[Cue, list[Tested]]:
    """Test each cue in each model. `orders` has the examples to test it on. All models get the same ones."""

    def owner(cue: Cue) -> CueTester:
        return next((tester for tester in testers if tester.audited_model.name == cue.owner), testers[0])

    tests: dict[Cue, list[Tested]] = {}
    chosen = [cue for cue in orders if plan.thorough or cue.asked or cue.to_paste]
    looks = {cue: owner(cue).first_few(cue, order) for cue, order in orders.items() if cue not in chosen}
    with track("Taking a first look", len(looks), plan.progress and bool(looks)) as advance:
        for cue, few in looks.items():
            tests[cue] = [tester.test(cue, few, few == orders[cue]) for tester in testers]
            advance(1)

    left = len(testers) * allowance(plan, len(testers[0].positions))
    left -= sum(owner(cue).passes(cue, looks.get(cue, order)) for cue, order in orders.items())
    glanced = [cue for cue, by_model in tests.items() if not by_model[0].test.full]
    interests = {cue: max(tested.interest for tested in tests[cue]) for cue in glanced}
    for place, cue in enumerate(sorted(glanced, key=lambda cue: -interests[cue])):
        known = len(looks[cue]) if cue.found else 0  # what a first look has covered is remembered
        more = owner(cue).passes(cue, orders[cue][known:])
        is_affordable = place < plan.rules.always_tested * len(testers) or more <= left
        if interests[cue] >= plan.rules.least_interest and is_affordable:
            chosen.append(cue)
            left -= more

    with track("Testing the concepts", len(chosen), plan.progress) as advance:
        for cue in chosen:
            tests[cue] = [tester.test(cue, orders[cue], True) for tester in testers]
            advance(1)
    return {cue: tests[cue] for cue in orders}
