"""Small models, data, and reference computations that share no code with the package."""

import math
import threading
from collections import Counter
from functools import cache

import numpy as np
import torch
from captum.attr import LayerIntegratedGradients
from PIL import Image
from torch import nn

import icswidget as ics

FEW = {"bootstraps": 8, "permutations": 10, "progress": False}


def seeded(build, seed=0):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = build()
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d) and module.track_running_stats:
                module.running_mean.normal_(0, 0.1)
                module.running_var.uniform_(0.5, 1.5)
    return model.eval()


class Skip(nn.Module):
    """A skip connection, batch norm, and one in-place ReLU that runs twice."""

    def __init__(self, classes=3):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(inplace=True))
        self.conv, self.norm, self.relu = nn.Conv2d(6, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(inplace=True)
        self.late = nn.Conv2d(6, 10, 3, stride=2)
        self.pool, self.drop, self.fc = nn.AdaptiveAvgPool2d(1), nn.Dropout(0.5), nn.Linear(10, classes)

    def forward(self, x):
        x = self.stem(x)
        y = self.norm(self.conv(x))
        y += x
        y = self.relu(self.late(self.relu(y)))
        return 6 * self.fc(self.drop(self.pool(y).flatten(1)))


def skip(classes=3, seed=0):
    return seeded(lambda: Skip(classes), seed)


class Then(nn.Module):
    """A model whose output goes through a function."""

    def __init__(self, net, function):
        super().__init__()
        self.net, self.function = net, function

    def forward(self, x):
        return self.function(self.net(x))


class Bulky(nn.Module):
    """It changes nothing, but its layer `wide` has 4 MB for each input, so no cache holds many of its activations."""

    def __init__(self):
        super().__init__()
        self.wide = nn.Identity()

    def forward(self, x):
        copies = 2**20 // x[0].numel()
        return self.wide(x[..., None].expand(*x.shape, copies))[..., 0]


class _Unit(nn.Linear):
    """Its weights are the unit matrix, so it need not multiply by them."""

    def __init__(self, width):
        super().__init__(width, width, bias=False, device="meta")
        self.weight = nn.Parameter(torch.eye(width))

    def forward(self, x):
        return x.view_as(x)


class Costly(nn.Module):
    """It changes nothing and takes little time, but has the shapes of a layer with this many multiply-adds."""

    def __init__(self, multiply_adds, width=1000):
        super().__init__()
        self.unit = _Unit(width)
        self.shape = math.ceil(multiply_adds / width**2), width

    def forward(self, x):
        wide = x.flatten(1)[:, :1, None].expand(-1, *self.shape)
        return x + 0 * self.unit(wide)[:, 0, 0].reshape(-1, *[1] * (x.ndim - 1))


def balanced(gain=1):
    """A random net predicts one class for nearly everything. This one's classes tie on average."""
    net = skip()
    offset = net(NEGATIVES).mean(0).detach()
    return Then(net, lambda logits: gain * (logits - offset))


def train(model, steps=2):
    """Move the weights and the batch norms' statistics, as a user's next cell would."""
    optimiser = torch.optim.SGD(model.train().parameters(), 0.02)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        for _ in range(steps):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(2 * NEGATIVES + 1), torch.arange(len(NEGATIVES)) % 3).backward()
            optimiser.step()
    return model.eval()


class Trap:
    """As the last step of a model: from its n-th call on, it raises an error or waits to be released."""

    def __init__(self):
        self.reached, self.released = threading.Event(), threading.Event()
        self.set(None)

    def set(self, after, error=None):
        self.left, self.error = after, error
        self.reached.clear()
        self.released.clear()

    def release(self):
        self.left = None
        self.released.set()

    def __call__(self, logits):
        if self.left == 0:
            self.reached.set()
            if self.error:
                raise self.error
            assert self.released.wait(60)
        elif self.left:
            self.left -= 1
        return logits


def noise(n, seed, channel=None, shape=(3, 8, 8)):
    x = torch.randn(n, *shape, generator=torch.Generator().manual_seed(seed)) / 2
    if channel is not None:
        x[:, channel] += 1
    return x


def sources(shape=(3, 8, 8)):
    return (
        {"red": noise(16, 1, 0, shape), "green": noise(16, 2, 1, shape)},
        noise(30, 3, None, shape),
        noise(5, 4, 0, shape),
    )


CONCEPTS, NEGATIVES, EXAMPLES = sources()


def explainer(model=None, concepts=CONCEPTS, **options):
    return ics.ConceptExplainer(
        skip() if model is None else model, concepts, **{"negatives": NEGATIVES, **FEW, **options}
    )


def engine(fitted):
    return fitted._holder.state


def cavs(fitted, concept, layer=None):
    """Every real CAV of a concept, stacked."""
    vectors = []
    while True:
        try:
            vectors.append(fitted.cav(concept, layer, len(vectors)))
        except ValueError as error:
            if not vectors or "draw" not in str(error):
                raise
            return torch.stack(vectors)


@cache
def set_aside(count):
    """Which of so many different negatives train no probe. Each gets an axis of its own, which no CAV then uses."""
    axes = torch.eye(count + 12)
    model = seeded(lambda: nn.Sequential(nn.Identity(), nn.Linear(len(axes), 2)))
    fitted = explainer(model, {"c": axes[count:]}, negatives=axes[:count], layers="0", bootstraps=30, permutations=1)
    return cavs(fitted, "c")[:, :count].abs().amax(0) < 1e-5


def pictures(n, seed, channel=None, size=(8, 8)):
    values = np.random.default_rng(seed).integers(0, 140, (n, size[1], size[0], 3), dtype=np.uint8)
    if channel is not None:
        values[..., channel] += 110
    return [Image.fromarray(value) for value in values]


def to_tensor(picture):
    return torch.from_numpy(np.array(picture.resize((8, 8)))).reshape(8, 8, -1).permute(2, 0, 1) / 64 - 1


def save_folder(folder, images):
    folder.mkdir(parents=True)
    for i, image in enumerate(images):
        image.save(folder / f"{i:02}.png")
    return folder


def first(output):
    return output if isinstance(output, torch.Tensor) else output[0]


def activation(model, module, x):
    found = []
    hook = module.register_forward_hook(lambda _, __, output: found.append(first(output).detach().clone()))
    with torch.no_grad():
        model(x)
    hook.remove()
    return found[0]


def captum_parts(model, module, x, baseline, target, steps):
    """a - a', and the mean gradient, from Captum on the whole, untouched model."""

    def probability(inputs):
        return first(model(inputs)).softmax(1)

    attribute = LayerIntegratedGradients(probability, module, multiply_by_inputs=False).attribute
    gradient = attribute(x, baseline.expand_as(x), target=target, n_steps=steps, internal_batch_size=8 * len(x))
    return activation(model, module, x) - activation(model, module, baseline), first(gradient).detach()


def tiled(cav, like, channel=1):
    """A pooled CAV as the unit vector that it stands for."""
    if cav.shape == like.shape[1:]:
        return cav.double()
    shape = [1] * like.ndim
    shape[channel] = -1
    vector = cav.double().reshape(shape).expand(1, *like.shape[1:])[0]
    return vector / vector.norm()


def two_projections(fitted, concept, layer, move, gradient, channel=1):
    """ICS as (examples, real CAVs), straight from its definition."""
    vectors = torch.stack([tiled(cav, move, channel).flatten() for cav in cavs(fitted, concept, layer)])
    return ((move.double().flatten(1) @ vectors.T) * (gradient.double().flatten(1) @ vectors.T)).numpy()


def local(result, concept, column="ics"):
    return result.local.xs(concept, level="concept")[column].to_numpy()


def assert_near(actual, expected, tolerance=1e-3):
    """Relative to the largest expected value, which may not be zero."""
    scale = np.abs(np.asarray(expected)).max()
    assert scale > 0
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def assert_same(result, other, tolerance=1e-3):
    for column in ("ics", "presence", "sensitivity", "cs", "null_high"):
        assert_near(result.local[column], other.local[column], tolerance)
    assert_near(result.examples["probability"], other.examples["probability"], tolerance)


def count_rows(module):
    rows = []
    module.register_forward_hook(lambda _, inputs, __: rows.append(len(inputs[0])))
    return rows


def count_inputs(module):
    """How often each input has been through the module, by its bytes.

    A pass that starts at a later layer feeds the model NaN, which is not counted.
    """
    passes = Counter()

    def count(_, inputs):
        passes.update(x.numpy().tobytes() for x in inputs[0].detach() if not x.isnan().any())

    module.register_forward_pre_hook(count)
    return passes


def count_backward_rows(module):
    """The size of each batch whose gradient goes back through the module."""
    rows = []

    def watch(_, __, output):
        if output.requires_grad:
            output.register_hook(lambda gradient: rows.append(len(gradient)))

    module.register_forward_hook(watch)
    return rows


def holm(p_values):
    """Holm's adjusted p-values. One that is missing is no test."""
    p_values = np.asarray(p_values, float)
    tested = [index for index in np.argsort(p_values) if not np.isnan(p_values[index])]
    adjusted, largest = np.full(len(p_values), np.nan), 0
    for rank, index in enumerate(tested):
        largest = max(largest, (len(tested) - rank) * p_values[index])
        adjusted[index] = min(1, largest)
    return adjusted


def linear_game(features, classes=3, seed=0):
    """A model of masks, and its centred weights."""
    weights = np.random.default_rng(seed).normal(0, 0.3, (features, classes))
    weights -= weights.mean(1, keepdims=True)
    return (lambda z: z @ weights), weights


def on_masks(f, features, /, methods=None, **options):
    """With an example of ones and a fill of zero, the model's input is the mask itself."""
    options = {"fill": 0, "output": "logits", "progress": False, **options}
    return ics.revel.evaluate(f, np.ones((1, features)), methods, **options)


def shapley(value, count):
    """Brute force. `value` maps a boolean mask to logits; the result is (features, classes), centred over classes."""
    masks = (np.arange(2**count)[:, None] >> np.arange(count)) & 1
    with torch.no_grad():
        values = np.array([np.asarray(value(torch.tensor(mask, dtype=torch.bool)), float).ravel() for mask in masks])
    values -= values.mean(1, keepdims=True)
    found = np.zeros((count, values.shape[1]))
    for index, mask in enumerate(masks):
        for feature in np.flatnonzero(mask == 0):
            share = 1 / (count * math.comb(count - 1, mask.sum()))
            found[feature] += share * (values[index + 2**feature] - values[index])
    return found


def exact_shap(model, examples, **options):
    """A result whose budget covers every coalition of up to 8 features."""
    options = {"evaluations": 300, "repeats": 1, "progress": False, **options}
    return ics.revel.evaluate(model, examples, [ics.revel.Shap()], **options)


def assert_shapley(result, value, count):
    assert_near(result.explanation(0, "SHAP").weights, shapley(value, count), 1e-4)


def assert_equals_captum(fitted, module, probability, x, base, given, given_base, layer=None, channel=1):
    """`x` and `base` are the tuples that `probability` takes; `given` and `given_base` are the user's own forms."""
    result = fitted.explain(given, baseline=given_base, target=1, layer=layer, steps=12)
    base = tuple(part.expand_as(like) for part, like in zip(base, x, strict=True))
    attribute = LayerIntegratedGradients(probability, module, multiply_by_inputs=False).attribute
    gradient = first(attribute(x, base, target=1, n_steps=12)).detach()
    ends = [activation(lambda inputs: probability(*inputs), module, inputs) for inputs in (x, base)]
    name, layer = fitted.concepts[0], result.settings["layer"]
    assert_near(local(result, name), two_projections(fitted, name, layer, ends[0] - ends[1], gradient, channel).mean(1))
    assert_near(result.examples.probability, probability(*x)[:, 1].detach(), 1e-5)
    return result
