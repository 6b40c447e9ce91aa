"""Changed inputs in bfloat16 give float32's answers. The arithmetic is torch's own, on whatever processor this is."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import icswidget as ics
from icswidget import revel
from icswidget.models.backends import low_precision
from tests import kit
from tests.audit import ponds
from tests.widgets.front import ask

X = torch.randn(96, 3, 8, 8, generator=torch.Generator().manual_seed(0))
EDITS = {"left half": lambda x: x * (torch.arange(8) >= 4), "red": lambda x: x * torch.tensor([0, 1, 1])[:, None, None]}
MASKS = {"features": revel.Grid(4), "fill": 0, "evaluations": 60, "repeats": 3, "progress": False}


def network(gain=10):
    def build():
        first = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()
        return nn.Sequential(*first, nn.Conv2d(8, 16, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(144, 3))

    net = kit.seeded(build)
    net[-1].weight.data *= gain
    return net


class Watched(nn.Module):
    """It notes whether each input runs in low precision, and may then do something else to the logits."""

    def __init__(self, net, in_low=lambda logits, x: logits):
        super().__init__()
        self.net = net
        self.low = low = []
        self.finish = lambda logits, x: (low.extend([is_low()] * len(x)), in_low(logits, x) if is_low() else logits)[1]

    def forward(self, x):
        return self.finish(self.net(x), x)


def is_low():
    return torch.is_autocast_enabled("cpu")


@pytest.fixture
def capable(monkeypatch):
    monkeypatch.setattr(low_precision, "_cpu_has_bfloat16", lambda: True)
    monkeypatch.setattr(low_precision, "repays", lambda _, passes: passes > 0)


def both(run, *arguments, **options):
    return [run(*arguments, precision=precision, **options) for precision in ("auto", "float32")]


def assert_same(ours, theirs):
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-4, atol=1e-5)


def edit(model, edits=EDITS, examples=X, **options):
    return ics.intervene(model, examples, edits, target=0, progress=False, **options)


def test_effects_and_answers_are_those_of_the_model_itself(capable, tmp_path):
    net = network()
    weights = {name: value.clone() for name, value in net.state_dict().items()}
    model = Watched(net)
    result = edit(model)
    assert result.settings["precision"] == "bfloat16" and "bfloat16" in result.settings["runtime_note"]
    assert model.low.count(False) - len(X) < len(X)  # most changed inputs never ran in float32
    with torch.no_grad():
        before = net(X).softmax(1)
        kit.assert_near(result.examples.probability, before[:, 0], 1e-6)
        for name, function in EDITS.items():
            after = net(function(X)).softmax(1)
            local = result.local.xs(name, level="concept")
            assert local.predicted_edited.tolist() == after.argmax(1).tolist()
            errors = local.effect.to_numpy() - (before - after)[:, 0].numpy()
            assert 1e-5 < np.abs(errors).max() < 0.03 and abs(errors.mean()) < 0.005
    assert all(
        value.dtype == weights[name].dtype and value.equal(weights[name]) for name, value in net.state_dict().items()
    )
    assert edit(model).local.equals(result.local)
    result.save(tmp_path / "result.ics")
    assert ics.load(tmp_path / "result.ics").settings["precision"] == "bfloat16"


def test_the_intervals_allow_for_the_rounding(capable):
    low, exact = (result.summary for result in both(edit, network()))
    assert (low.effect_low <= exact.effect_low).all() and (low.effect_high >= exact.effect_high).all()
    assert ((low.effect_high - low.effect_low) < 1.25 * (exact.effect_high - exact.effect_low)).all()


def test_an_effect_of_exactly_zero_stays_so(capable):
    net = network()
    net[0].weight.data[:, 0] = 0
    result = edit(net, {"red": EDITS["red"]})
    assert not result.local.effect.any() and result.settings["precision"] == "float32"


def test_a_change_that_rounding_would_erase_is_measured_in_float32(capable):
    low, exact = both(edit, network(), {"faint": lambda x: x * 1.001})
    assert low.local.equals(exact.local) and exact.local.effect.any()


def test_an_effect_that_is_just_significant_comes_from_float32(capable):
    edits = {"left half": EDITS["left half"]}
    p = edit(network(), edits, precision="float32").summary.p_adjusted.item()
    far, near = (both(edit, network(), edits, alpha=alpha) for alpha in (p / 10, min(0.99, 1.1 * p)))
    assert far[0].settings["precision"] == "bfloat16"
    assert near[0].settings["precision"] == "float32"
    assert_same(near[0].summary, near[1].summary)


@pytest.mark.parametrize(
    "in_low",
    [
        lambda logits, x: logits + 3 * x[:, :, 0, -1],
        lambda logits, x: logits + 3 * (x == 0).flatten(1).any(1, keepdim=True) * torch.tensor([1, 0, 0]),
        lambda logits, x: logits / (x != 0).flatten(1).all(1, keepdim=True),
        lambda logits, x: logits.bfloat16().numpy(),
    ],
    ids=["always off", "off for changed inputs", "infinite for changed inputs", "an error"],
)
def test_a_model_that_cannot_bear_it_gets_float32(capable, in_low):
    model = Watched(network(), in_low)
    for run, table in (
        (edit, lambda r: r.local),
        (lambda m, **o: revel.evaluate(m, X[:2], **MASKS, **o), lambda r: r.scores),
    ):
        low, exact = both(run, model)
        assert low.settings["precision"] == "float32"
        assert_same(table(low), table(exact))


def test_a_job_gives_it_up_once_it_saves_nothing(capable):
    model = Watched(network())
    edit(model, {f"faint {step}": (lambda x, step=step: x * (1 + step / 1e4)) for step in range(1, 6)})
    assert 0 < model.low.count(True) <= 2 * len(X) + 2


def test_it_goes_by_the_processor_the_job_and_the_argument(monkeypatch):
    costly = Watched(nn.Sequential(kit.Costly(2e9, 2000), network()))

    def tried(model=costly, **options):
        costly.low.clear()
        edit(model, **options)
        return any(costly.low)

    assert not tried()
    monkeypatch.setattr(low_precision, "_cpu_has_bfloat16", lambda: True)
    assert tried()
    assert not tried(precision="float32")
    assert not tried(examples=X[:20])
    with ThreadPoolExecutor(1) as pool:
        assert not tried(executor=pool)
    assert edit(network()).settings["precision"] == "float32"
    with pytest.raises(ValueError, match=r"precision.*'float32'"):
        edit(costly, precision="half")


def test_attributions_are_within_a_fifth_of_their_spread_and_answers_are_exact(capable):
    net = network()
    widget, exact = ics.compare(net, X[:1], **MASKS), revel.evaluate(net, X[:1], precision="float32", **MASKS)
    low = widget.result
    assert (low.settings["precision"], exact.settings["precision"]) == ("bfloat16", "float32")
    kit.assert_near(low.examples.probability, exact.examples.probability, 1e-6)
    for method in ("LIME", "SHAP"):
        ours, theirs = (np.array([r.explanation(0, method, i).weights for i in range(3)]) for r in (low, exact))
        assert 1e-5 < np.sqrt(np.mean((ours - theirs) ** 2)) < theirs.std(0, ddof=1).mean() / 5
    plain = ics.compare(net, X[:1], precision="float32", **MASKS)
    answers = [ask(shown, "whatif", example=0, off=[0, 5], target=0)["value"] for shown in (widget, plain)]
    assert answers[0][0]["model"] == answers[1][0]["model"]


@pytest.mark.parametrize("options", [{"features": revel.Grid(2)}, {"methods": [revel.Shap()], "model": "linear"}])
def test_exact_explanations_stay_exact(capable, options):
    options = dict(options)
    linear = kit.seeded(lambda: nn.Sequential(nn.Flatten(), nn.Linear(192, 32), nn.Linear(32, 3)))
    low, exact = both(revel.evaluate, linear if options.pop("model", None) else network(), X[:1], **MASKS | options)
    assert low.settings["precision"] == "float32"
    kit.assert_near(low.attributions("SHAP"), exact.attributions("SHAP"), 1e-6)


def test_an_audit_has_the_same_flags_and_findings(capable):
    model = nn.Sequential(kit.Costly(2e9, 2000), *ponds.old())
    low, exact = (widget.result for widget in both(ponds.audit, model))
    assert (low.settings["precision"], exact.settings["precision"]) == ("bfloat16", "float32")
    columns = ["target", "concept", "shortcut", "flipped"]
    assert low.findings[columns].equals(exact.findings[columns]) and low.findings.shortcut.any()
    np.testing.assert_allclose(low.findings.effect, exact.findings.effect, atol=0.005)


def test_every_entry_point_can_turn_it_off(capable):
    model = Watched(ponds.old())
    examples, labels, _ = ponds.pictures(12)
    options = {**ponds.OPTIONS, "precision": "float32"}
    edits = {"stamp": ponds.without_stamp}
    with warnings.catch_warnings(action="ignore"):
        ics.ConceptExplainer(model, edits, **options).explain(examples)
        ics.explore(model, examples, edits, **options)
        ics.discover(model, examples, n=2, **options)
        ics.check(model, examples, edits, labels, **options)
        revel.sweep(model, examples[:1], features=[revel.Grid(4)], repeats=1, **options)
        assert not any(model.low)
        ics.ConceptExplainer(model, edits, **ponds.OPTIONS).explain(examples)
    assert any(model.low)
