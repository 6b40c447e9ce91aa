"""After any sequence of changes, failures, cancels and interrupts, a widget's result is fresh or says it is not.

Each machine keeps its own plain record of what was asked for, and compares with work done from scratch on that.
"""

import copy
import warnings
from typing import ClassVar

import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import icswidget as ics
from icswidget import revel
from tests import kit
from tests.widgets.front import ask, outdated, send, state_of, until_held

pytestmark = pytest.mark.slow
SEEDED = settings(
    max_examples=14,
    stateful_step_count=16,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
FEW = {"bootstraps": 3, "permutations": 3, "progress": False}
TROUBLE = st.none() | st.tuples(st.sampled_from(["fail", "interrupt", "cancel"]), st.integers(0, 4))
ERRORS = {"fail": RuntimeError("broken"), "interrupt": KeyboardInterrupt(), "cancel": None}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Machine(RuleBasedStateMachine):
    fresh: ClassVar = {}  # work done from scratch, which every run shares, since training and editing are repeatable

    def __init__(self):
        super().__init__()
        self.trap, self.trainings = kit.Trap(), 0
        self.model = kit.Then(kit.skip(), self.trap)

    def model_now(self):
        return kit.Then(copy.deepcopy(self.model.net), lambda logits: logits)

    def from_view(self, widget, trouble, op, **args):
        """Whether the request went through."""
        if trouble:
            self.trap.set(trouble[1], ERRORS[trouble[0]])
        answer = send(widget, op, **args)
        cancelled = trouble and trouble[0] == "cancel" and until_held(widget, self.trap)
        if cancelled:
            ask(widget, "cancel")
            self.trap.release()
        reply = answer()
        self.trap.release()
        assert bool(cancelled) == ("cancelled" in reply)
        assert trouble or "value" in reply, reply
        return "value" in reply

    def from_python(self, trouble, work):
        if trouble:
            self.trap.set(trouble[1], ERRORS[trouble[0]] or KeyboardInterrupt())
        try:
            work()
        except (ValueError, KeyboardInterrupt):
            assert trouble
            assert self.trap.reached.is_set()
            return False
        finally:
            self.trap.release()
        return True

    @rule()
    def train(self):
        kit.train(self.model, 1)
        self.trainings += 1


NAMES = st.sampled_from("abcd")
LAYERS = ["net.stem", "net.late", "net.pool"]
SETTINGS = st.one_of(
    st.tuples(st.just("target"), st.integers(0, 2)),
    st.tuples(st.just("layer"), st.sampled_from(LAYERS)),
    st.tuples(st.just("baseline"), st.sampled_from(["average_activation", "white", "concept_occluding"])),
)
EXAMPLES = kit.noise(8, 9, 2)
ITEMS = [(0, 1, 2, 3), (2, 4, 5, 7), (1, 3, 6, 7)]
WHO = st.integers(0, 1)


class TwoConceptWidgets(Machine):
    def __init__(self):
        super().__init__()
        self.concepts, self.layers = {"a": ITEMS[0], "b": ITEMS[1]}, {"net.pool"}
        with warnings.catch_warnings(action="ignore"):
            self.explainer = self.explainer_for(self.model)
            self.widgets = [ics.ConceptWidget(self.explainer, EXAMPLES, target=0, steps=4) for _ in range(2)]
        self.settings = [{"target": 0, "layer": "net.pool", "baseline": "average_activation"} for _ in range(2)]
        self.results = [widget.result for widget in self.widgets]
        self.seen = [self.world()] * 2

    def world(self):
        return self.trainings, tuple(self.concepts.items())

    def explainer_for(self, model, **options):
        concepts = {name: EXAMPLES[list(rows)] for name, rows in self.concepts.items()}
        return kit.explainer(model, concepts, **FEW, **options)

    def adopted(self, who):
        self.results[who], self.seen[who] = self.widgets[who].result, self.world()
        self.layers.add(self.settings[who]["layer"])
        assert outdated(self.widgets[who]) is None

    def edit(self, who, trouble, concepts, op, args, in_python):
        """Through a widget, or with `who` None, on the explainer."""
        if (
            self.from_python(trouble, in_python)
            if who is None
            else self.from_view(self.widgets[who], trouble, op, **args)
        ):
            self.concepts = concepts
            if who is not None:
                self.adopted(who)

    @rule(who=st.none() | WHO, name=NAMES, rows=st.sampled_from(ITEMS), trouble=TROUBLE)
    def add(self, who, name, rows, trouble):
        if name not in self.concepts:
            args, after = {"name": name, "examples": list(rows)}, {**self.concepts, name: rows}
            self.edit(who, trouble, after, "add", args, lambda: self.explainer.add_concept(name, EXAMPLES[list(rows)]))

    @precondition(lambda self: len(self.concepts) > 1)
    @rule(who=st.none() | WHO, place=st.integers(0, 1), trouble=TROUBLE)
    def remove(self, who, place, trouble):
        name = list(self.concepts)[place]
        after = {key: rows for key, rows in self.concepts.items() if key != name}
        self.edit(who, trouble, after, "remove", {"name": name}, lambda: self.explainer.remove_concept(name))

    @rule(who=st.none() | WHO, to=NAMES, trouble=TROUBLE)
    def rename(self, who, to, trouble):
        name = next(iter(self.concepts))
        if to not in self.concepts:
            after = {to if key == name else key: rows for key, rows in self.concepts.items()}
            self.edit(
                who, trouble, after, "rename", {"name": name, "to": to}, lambda: self.explainer.rename_concept(name, to)
            )

    @rule(who=WHO, setting=SETTINGS, in_view=st.booleans(), trouble=TROUBLE)
    def change(self, who, setting, in_view, trouble):
        widget, (name, value) = self.widgets[who], setting
        if not in_view and getattr(widget, name) == value:
            return  # the trait does not change, so nothing is asked
        if (
            self.from_view(widget, trouble, "explain", **{name: value})
            if in_view
            else self.from_python(trouble, lambda: setattr(widget, name, value))
        ):
            self.settings[who][name] = value
            self.adopted(who)

    @rule(who=WHO, changes=st.lists(SETTINGS, min_size=2, max_size=4))
    def change_faster_than_it_computes(self, who, changes):
        widget = self.widgets[who]
        self.trap.set(0)
        answers = [send(widget, "explain", **{name: value}) for name, value in changes]
        self.trap.release()
        for answer, (name, value) in zip(answers, changes, strict=True):
            if "value" in answer():
                self.settings[who][name] = value
                self.layers.add(self.settings[who]["layer"])
        assert self.settings[who].items() >= dict(changes).items()
        self.adopted(who)

    @rule(who=WHO, trouble=TROUBLE)
    def refresh(self, who, trouble):
        if self.from_view(self.widgets[who], trouble, "refresh"):
            self.adopted(who)

    @rule(who=WHO)
    def open_the_layers(self, who):
        widget = self.widgets[who]
        reply = ask(widget, "grid")
        if "error" in reply:
            assert "Refresh" in reply["error"]
            assert self.seen[who][0] != self.trainings
        else:
            (column,) = (column for column in reply["value"] if column["layer"] == widget.layer)
            assert [cell["value"] for cell in column["cells"]] == pytest.approx(list(widget.result.summary.ics), 1e-5)

    @invariant()
    def holds(self):
        """Each widget is fresh or says so."""
        assert (self.explainer.concepts, set(self.explainer.layers)) == (list(self.concepts), self.layers)
        for widget, wanted, result, seen in zip(self.widgets, self.settings, self.results, self.seen, strict=True):
            assert widget.result is result
            assert {name: getattr(widget, name) for name in wanted} == wanted
            assert {name: state_of(widget)[name] for name in wanted} == wanted
            if outdated(widget):
                continue
            assert seen == self.world()
            if (key := (self.world(), *wanted.values())) not in self.fresh:
                explainer = self.explainer_for(self.model_now(), layers=wanted["layer"])
                self.fresh[key] = explainer.explain(EXAMPLES, steps=4, **wanted)
            kit.assert_same(result, self.fresh[key])
            assert (result.notes, list(result.summary.index)) == (self.fresh[key].notes, list(self.concepts))


RADAR = {"repeats": 2, "batch_size": 8, "progress": False}
RADAR_SETTINGS = st.tuples(st.sampled_from([2, 3]), st.sampled_from([20, 30]))


class Radar(Machine):
    def __init__(self):
        super().__init__()
        self.examples, self.edits = kit.EXAMPLES[:3].clone(), 0
        self.widget = ics.compare(self.model, self.examples, features=revel.Grid(2), evaluations=20, **RADAR)
        self.settings, self.result = (2, 20), self.widget.result
        self.done = {(self.world(), self.settings): {0, 1, 2}}
        self.seen, self.missing = self.world(), {}

    def world(self):
        return self.trainings, self.edits

    def ran(self, wanted, examples, trouble):
        """Examples run in order, and trouble lasts, so a run that meets it keeps its first examples or none."""
        key = self.world(), wanted
        todo = sorted(set(examples) - self.done.get(key, set()))
        if not (trouble and self.trap.reached.is_set()):
            self.adopted(wanted, examples)
        elif self.widget.result is not self.result:
            kept = sum(example in self.widget.result.examples.index for example in todo)
            assert 0 < kept < len(todo) and "missing" in self.widget.result.notes[0]
            self.missing.setdefault(key, set()).update(todo[kept:])
            self.adopted(wanted, todo[:kept])

    def adopted(self, wanted, examples):
        self.done.setdefault((self.world(), wanted), set()).update(examples)
        self.settings, self.result, self.seen = wanted, self.widget.result, self.world()
        assert outdated(self.widget) is None

    @rule()
    def overwrite_an_example(self):
        self.examples[0] += 0.1
        self.edits += 1

    @rule(wanted=RADAR_SETTINGS, example=st.none() | st.integers(0, 2), trouble=TROUBLE)
    def run(self, wanted, example, trouble):
        given = {**state_of(self.widget)["settings"], "features": f"Grid({wanted[0]})", "evaluations": wanted[1]}
        self.from_view(self.widget, trouble, "run", settings=given, example=example)
        self.ran(wanted, range(3) if example is None else [example], trouble)

    @rule(example=st.integers(0, 2), trouble=TROUBLE)
    def select_in_python(self, example, trouble):
        before = self.widget.example
        if not self.from_python(trouble, lambda: setattr(self.widget, "example", example)):
            assert self.widget.example == before
        elif example != before and example not in self.result.examples.index:
            self.adopted(self.settings, [example])

    @rule(in_view=st.booleans(), trouble=TROUBLE)
    def refresh(self, in_view, trouble):
        asked = {*self.result.examples.index, *self.missing.get((self.seen, self.settings), ())}
        if in_view:
            self.from_view(self.widget, trouble, "refresh")
        else:
            self.from_python(trouble, self.widget.refresh)
        self.ran(self.settings, asked, trouble)

    @rule()
    def what_if(self):
        example = int(self.result.examples.index[0])
        reply = ask(self.widget, "whatif", example=example, off=[], target=int(self.result.examples.predicted[example]))
        if self.seen[0] != self.trainings:
            assert "Refresh" in reply["error"]
        else:
            assert reply["value"][0]["model"] == pytest.approx(self.result.examples.probability[example], 1e-4)

    @invariant()
    def holds(self):
        """The widget is fresh or says so, and has lost no finished result."""
        assert self.widget.result is self.result
        assert state_of(self.widget)["done"] == sorted(self.done[self.seen, self.settings])
        kept = {
            (one["settings"]["features"], one["settings"]["evaluations"])
            for one in state_of(self.widget)["earlier"]
            if one["settings"]
        }
        assert kept == {
            (f"Grid({n})", budget)
            for world, (n, budget) in self.done
            if world == self.seen and (n, budget) != self.settings
        }
        if outdated(self.widget):
            assert self.seen != self.world()
            return
        if (key := (self.world(), self.settings)) not in self.fresh:
            options = {"features": revel.Grid(self.settings[0]), "evaluations": self.settings[1], **RADAR}
            self.fresh[key] = revel.evaluate(self.model_now(), self.examples, **options).scores
        expected = self.fresh[key][self.fresh[key].example.isin(self.result.examples.index)]
        pd.testing.assert_frame_equal(self.result.scores, expected.reset_index(drop=True), atol=1e-5)


TestTwoConceptWidgets, TestRadar = TwoConceptWidgets.TestCase, Radar.TestCase
TestTwoConceptWidgets.settings = TestRadar.settings = SEEDED


STEPS = {
    "add": (TwoConceptWidgets, {"who": 0, "name": "c", "rows": ITEMS[2]}),
    "remove": (TwoConceptWidgets, {"who": 0, "place": 0}),
    "rename": (TwoConceptWidgets, {"who": 0, "to": "c"}),
    "change": (TwoConceptWidgets, {"who": 0, "setting": ("layer", "net.late"), "in_view": True}),
    "run": (Radar, {"wanted": (2, 30), "example": 1}),
}


@pytest.mark.parametrize("kind", ERRORS)
@pytest.mark.parametrize("step", STEPS)
def test_trouble_at_every_call_of_the_model_leaves_no_trace(step, kind):
    """Random sequences seldom hit the last moments of a job, so these are tried one by one."""
    machine = STEPS[step][0]()
    widget = machine.widget if step == "run" else machine.widgets[0]
    for calls in range(100):
        before = widget.result
        getattr(machine, step)(**STEPS[step][1], trouble=(kind, calls))
        machine.holds()
        if widget.result is not before:
            break
    assert 1 < calls < 99
    assert not machine.trap.reached.is_set()
