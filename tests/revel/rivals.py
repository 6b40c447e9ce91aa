"""Methods and models whose standing is known, for tests and for docs/validity.md."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from icswidget import compare, revel


@dataclass
class Reseeded:
    """The same method with other random draws."""

    method: object
    offset: int

    def explain(self, f, features, evaluations, seed):
        own = int(np.random.SeedSequence([seed, self.offset]).generate_state(1)[0])
        return self.method.explain(f, features, evaluations, own)


@dataclass
class Noisy:
    """A method whose weights get noise of this share of their own size. Their sum is kept."""

    method: object
    share: float

    def explain(self, f, features, evaluations, seed):
        weights, intercept = self.method.explain(f, features, evaluations, seed)
        noise = np.random.default_rng([seed, 9]).normal(0, self.share * (weights**2).mean() ** 0.5, weights.shape)
        return weights + noise - noise.mean(0), intercept


@dataclass
class Misplaced:
    """Always the same explanation, with each weight on the wrong feature."""

    def explain(self, f, features, evaluations, seed):
        weights, intercept = revel.Shap().explain(f, features, evaluations, 0)
        return np.roll(weights, 1, axis=0), intercept


def network(features, seed, classes=3, used=None):
    """A small tanh network of NumPy rows, which reads only the features in `used`."""
    rng = np.random.default_rng(seed)
    first, second = rng.normal(size=(features, 8)), rng.normal(size=(8, classes))
    reads = np.isin(np.arange(features), np.arange(features) if used is None else used)
    first *= reads[:, None] * 1.5 / reads.sum() ** 0.5
    return lambda x: np.tanh(x @ first) @ second


def on_network(methods, examples, seed, features=10, evaluations=60, sharpness=1, **options):
    """Each seed has its own network, examples and draws."""
    rows = np.random.default_rng([seed, 1]).normal(size=(examples, features))
    shared = {"fill": 0, "output": "logits", "seed": seed, "progress": False}
    f = network(features, seed)
    return revel.evaluate(lambda x: sharpness * f(x), rows, methods, evaluations=evaluations, **shared, **options)


def copies(method):
    return {"one": Reseeded(method, 1), "other": Reseeded(method, 2)}


def contradicting(examples=1):
    """Column b adds to the class on its own, and takes from it once a and c are there."""

    def model(rows):
        return (3.5 * rows.a + 3.5 * rows.c + 2 * rows.b - 5 * rows.a * rows.b * rows.c - rows.d).to_numpy()

    rows = pd.DataFrame(np.ones((examples, 4)), columns=list("abcd"))
    return compare(model, rows, fill=0, output="logits", evaluations=400, progress=False)
