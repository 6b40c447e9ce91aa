"""Captum computes every integral, and our ways of calling it agree with one plain call at many steps."""

import numpy as np
import pytest
import torch
from captum.attr import IntegratedGradients
from torch import nn

from tests import kit

X, BLACK = kit.EXAMPLES, torch.zeros(1, 3, 8, 8)
VALUES = {
    "logits": lambda z: z.softmax(1)[:, 1],
    "multilabel": lambda z: z.sigmoid()[:, 1],
    "raw": lambda z: z[:, 1],
}


def layered(gain, curved):
    """Explained at "0". With a high gain, the probability leaps within a short part of the line."""

    def build():
        head = [nn.Linear(12, 16), nn.GELU(), nn.Linear(16, 12), nn.ReLU()] if curved else []
        return nn.Sequential(nn.Sequential(nn.Flatten(), nn.Linear(192, 12), nn.Tanh()), *head, nn.Linear(12, 3))

    model = kit.seeded(build)
    with torch.no_grad():
        model[-1].weight.mul_(gain)
        model[-1].bias.sub_(model(X / 3).mean(0))
    return model


def explainer(model, costly, **options):
    """A head whose steps are costly starts from fewer of them."""
    last = [kit.Costly(2e8)] if costly else []
    return kit.explainer(nn.Sequential(*model[:-1], *last, model[-1]), layers="0", **options)


def reference(fitted, model, output, steps, method="gausslegendre"):
    """ICS for each example, the change that the integral must account for, and by how much it fails to."""
    a, start = model[0](X).detach(), model[0](BLACK).detach().expand(len(X), -1)

    def value(a):
        return VALUES[output](model[1:](a))

    gradient = (
        IntegratedGradients(value, multiply_by_inputs=False).attribute(a, start, n_steps=steps, method=method).detach()
    )
    change = (value(a) - value(start)).detach()
    error = (((a - start) * gradient).sum(1) - change).abs()
    return kit.two_projections(fitted, "red", "0", a - start, gradient).mean(1), change.numpy(), error.numpy()


@pytest.mark.parametrize("output", VALUES)
@pytest.mark.parametrize("steps", [3, 50])
def test_integrating_over_the_logits_equals_integrating_through_a_linear_head(output, steps):
    model = layered(8, curved=False)
    fitted = kit.explainer(model, layers="0", output=output)
    result = fitted.explain(X, target=1, baseline="black", steps=steps)
    kit.assert_near(kit.local(result, "red"), reference(fitted, model, output, steps)[0], 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("output", VALUES)
@pytest.mark.parametrize("gain", [100, 1000])
@pytest.mark.parametrize(("curved", "costly"), [(False, False), (True, False), (True, True)])
def test_automatic_steps_are_within_the_tolerance_of_captum(output, gain, curved, costly):
    model = layered(gain, curved)
    fitted = explainer(model, costly, output=output)
    result = fitted.explain(X, target=1, baseline="black")
    expected, change, _ = reference(fitted, model, output, 4000, "riemann_middle")
    tolerance = 0.005 * (np.abs(change) if output == "raw" else 1)
    assert np.abs(expected / tolerance).max() > 4
    assert (result.examples.integration_error <= tolerance).all()
    assert (np.abs(kit.local(result, "red") - expected) <= tolerance).all()
    # Where steps are cheap and Captum's 24 account for the change, their sum is the result.
    few, _, error = reference(fitted, model, output, 24)
    stands = (error <= tolerance) & (not costly)
    gap = np.abs(kit.local(result, "red") - np.where(stands, few, expected))
    assert (gap <= np.where(stands, tolerance / 50, tolerance)).all()


@pytest.mark.parametrize(
    ("gain", "curved", "costly"), [(8, False, False), (8, True, False), (10_000, True, False), (8, True, True)]
)
def test_by_default_the_scores_are_made_of_captums_results(monkeypatch, gain, curved, costly):
    """Captum's answers are raised by a thousandth, too little to need more steps, and so are the scores."""
    fitted = explainer(layered(gain, curved), costly)
    expected = kit.local(fitted.explain(X[:2], target=1, baseline="black"), "red")
    attribute = IntegratedGradients.attribute
    monkeypatch.setattr(IntegratedGradients, "attribute", lambda *args, **kwargs: 1.001 * attribute(*args, **kwargs))
    raised = kit.local(fitted.explain(X[:2], target=1, baseline="black"), "red")
    kit.assert_near(raised, 1.001 * expected, 1e-4)


@pytest.mark.parametrize("curved", [False, True])
def test_scores_keep_their_digits_where_the_probability_rounds_to_one(curved):
    """There p is 1 - exp(-z), so a further 40 in the log-odds z multiplies every gradient by exp(-40)."""
    scores = []
    for lead in (20, 60):
        model = layered(8, curved)
        with torch.no_grad():
            model[-1].bias[1] += lead
        scores.append(kit.local(explainer(model, False).explain(X, target=1, baseline="black"), "red"))
    kit.assert_near(scores[1] * np.exp(60), scores[0] * np.exp(20), 1e-3)


def test_refining_ends_at_a_jump_and_reports_it():
    """No gradient accounts for the step of 5, so it is the error."""
    level = float(X[0].mean()) / 3

    def head(a):
        mean = a.mean((1, 2, 3))[:, None]
        return mean.sin() + 5 * (mean > level)

    model = kit.Then(nn.Sequential(nn.Identity()), head)
    fitted = kit.explainer(model, layers="net.0", channel_axis=1, output="raw")
    result = fitted.explain(X[:1], target=0, baseline="black")
    kit.assert_near(result.examples.integration_error, [5])


def steps_taken(gain, costly):
    """An explainer, its result with automatic steps, and the points inside the lines at which it took a gradient."""
    model, points = layered(gain, curved=True), []

    def note(_, inputs):
        if inputs[0].requires_grad:
            points.append(inputs[0].detach().clone())

    model[1].register_forward_pre_hook(note)
    fitted = explainer(model, costly)
    points.clear()
    result = fitted.explain(X, target=1, baseline="black")
    steps, ends = torch.cat(points), model[0](torch.cat([X, BLACK])).detach()
    return fitted, result, steps[(steps[:, None] - ends).abs().amax(2).amin(1) > 1e-6]


@pytest.mark.parametrize("costly", [False, True])
def test_refining_runs_no_step_twice_and_fewer_than_an_even_rule_needs(costly):
    fitted, result, steps = steps_taken(10_000, costly)
    assert result.examples.integration_error.max() <= 0.005
    assert len(X) < len(steps) == len(steps.unique(dim=0))
    even = fitted.explain(X, target=1, baseline="black", steps=len(steps) // len(X) + 1)
    assert even.examples.integration_error.max() > 0.005


def test_a_costly_head_takes_fewer_steps():
    cheap, costly = (steps_taken(8, is_costly)[2] for is_costly in (False, True))
    assert 0 < 2 * len(costly) < len(cheap)
