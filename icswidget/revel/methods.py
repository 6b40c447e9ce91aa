"""Ways to fit a linear explanation of all classes at once."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MethodType, SimpleNamespace
from typing import Any, Protocol

import numpy as np
from scipy.special import comb

from icswidget.revel.leverage import leverage_coalitions
from icswidget.support.checks import between
from icswidget.support.functions import rebuilt
from icswidget.support.statistics import Array

Function = Callable[[Array], Array]


class Method(Protocol):
    """What a method of your own must have."""

    def explain(self, f: Function, features: int, evaluations: int, seed: int) -> tuple[Array, Array]:
        """Weights (features, C) and intercept (C,) such that `mask @ weights + intercept` is near `f(mask)`.

        `f` maps masks (m, features) of 0 and 1 to logits (m, C). Ask it for at most `evaluations` masks, and draw
        from `seed` alone.
        """


@dataclass(frozen=True)
class Lime:
    """The lime package's neighbours and kernel, with its ridge fitted to all classes together."""

    def explain(self, f: Function, features: int, evaluations: int, seed: int) -> tuple[Array, Array]:
        from sklearn.metrics import pairwise_distances

        text = getattr(f, "kind", None) == "text"
        masks, kernel = (_lime_text_masks if text else _lime_picture_masks)(features, evaluations, seed)
        distances = pairwise_distances(masks, masks[:1], metric="cosine").ravel()
        return _ridge(masks, f(masks), kernel(distances * (100 if text else 1)))

    def __str__(self) -> str:
        return "LIME"


def _lime_picture_masks(features: int, evaluations: int, seed: int) -> tuple[Array, Function]:
    """lime's picture explainer, on a picture with one pixel for each feature."""
    from lime import lime_image

    explainer, picture = lime_image.LimeImageExplainer(random_state=seed), np.ones((1, features, 1))
    draw = rebuilt(lime_image.LimeImageExplainer.data_labels, {"tqdm": iter})  # it has no switch for its progress bar
    segments = np.arange(features)[None]
    masks, _ = draw(explainer, picture, 0 * picture, segments, lambda x: x[:, 0, :1, 0], evaluations, 1000)
    return masks, explainer.base.kernel_fn


def _lime_text_masks(features: int, evaluations: int, seed: int) -> tuple[Array, Function]:
    """lime's text explainer, on a text with one made-up word for each feature."""
    from lime.lime_text import LimeTextExplainer

    explainer = LimeTextExplainer(bow=False, mask_string="0", feature_selection="none", random_state=seed)
    masks: list[list[bool]] = []

    def note(texts: list[str]) -> Array:
        masks.extend([word == "1" for word in text.split()] for text in texts)
        return np.zeros((len(texts), 1))

    explainer.explain_instance(" ".join("1" * features), note, labels=(), num_samples=evaluations)
    return np.array(masks, dtype=float), explainer.base.kernel_fn


@dataclass(frozen=True)
class Shap:
    """`shap.KernelExplainer`'s coalitions and weights, with no feature selection, solved for all classes together."""

    def explain(self, f: Function, features: int, evaluations: int, seed: int) -> tuple[Array, Array]:
        import shap

        if features == 1:
            return _anchored(f, np.zeros((0, 1)), np.zeros(0), local=False)
        # Which coalitions it draws does not depend on the outputs. Its own solver takes seconds for 1,000 classes.
        explainer = shap.KernelExplainer(lambda masks: masks.sum(1), np.zeros((1, features)))
        # shap draws from `np.random` and takes no seed, so its sampler gets a NumPy with a generator of its own.
        numpy = SimpleNamespace(**{**vars(np), "random": np.random.RandomState(seed % 2**32)})
        explainer.explain = MethodType(rebuilt(shap.KernelExplainer.explain, {"np": numpy}), explainer)
        explainer.solve = lambda *_: (np.zeros(features), np.zeros(features))  # only its coalitions are wanted
        explainer.shap_values(np.ones(features), nsamples=evaluations, l1_reg=False, silent=True)
        del explainer.explain  # a cycle would keep its arrays in memory
        drawn = explainer.nsamplesAdded
        return _anchored(f, explainer.maskMatrix[:drawn], explainer.kernelWeights[:drawn], local=False)

    def __str__(self) -> str:
        return "SHAP"


@dataclass(frozen=True)
class LeverageShap:
    """Leverage SHAP (Musco and Witter). It estimates the same values as `Shap`, with less error on the same budget."""

    def explain(self, f: Function, features: int, evaluations: int, seed: int) -> tuple[Array, Array]:
        return _anchored(f, *leverage_coalitions(features, evaluations, np.random.default_rng(seed)), local=False)

    def __str__(self) -> str:
        return "LeverageShap"


@dataclass(frozen=True)
class RevelLime:
    """The REVEL paper's LIME: neighbours lack an exponential number of features, `sigma` on average."""

    sigma: float = 4

    def __post_init__(self) -> None:
        between("sigma", self.sigma, 0, math.inf)

    def explain(self, f: Function, features: int, evaluations: int, seed: int) -> tuple[Array, Array]:
        rng = np.random.default_rng(seed)
        removed = np.minimum(features, np.floor(rng.exponential(self.sigma, evaluations)))
        weights = np.exp(-(removed - removed.min()) / self.sigma**2)
        masks = _without(removed, features, rng)
        return _ridge(masks, f(masks), weights / weights.mean())

    def __str__(self) -> str:
        return f"RevelLime({self.sigma:g})"


@dataclass(frozen=True)
class RevelShap:
    """The REVEL paper's SHAP. The `local` kind removes at most half of the features."""

    local: bool = False

    def explain(self, f: Function, features: int, evaluations: int, seed: int) -> tuple[Array, Array]:
        local = self.local and features > 1
        most = features // 2 if local else features - 1
        if evaluations >= 2**features:
            masks = (np.arange(2**features)[:, None] >> np.arange(features)) & 1
            k = features - masks.sum(1)
            masks, k = masks[(k >= 1) & (k <= most)], k[(k >= 1) & (k <= most)]
            return _anchored(f, masks, (features - 1) / (comb(features, k) * k * (features - k)), local)
        rng, sizes = np.random.default_rng(seed), np.arange(1, most + 1)
        odds = 1 / (sizes * (features - sizes))
        masks = _without(rng.choice(sizes, evaluations, p=odds / odds.sum()), features, rng)
        return _anchored(f, masks, np.ones(evaluations), local)  # drawn by the kernel, so not weighted by it again

    def __str__(self) -> str:
        return "RevelShap(local)" if self.local else "RevelShap"


def _without(removed: Array, features: int, rng: np.random.Generator) -> Array:
    """Masks that lack these numbers of features, chosen at random."""
    return rng.permuted(np.arange(features) >= removed[:, None], axis=1)


def _ridge(masks: Array, logits: Array, weights: Array) -> tuple[Array, Array]:
    from sklearn.linear_model import Ridge

    fit = Ridge(alpha=1).fit(masks.astype(float), logits, sample_weight=weights)
    return fit.coef_.reshape(logits.shape[1], -1).T, np.atleast_1d(fit.intercept_)


def _anchored(f: Function, masks: Array, weights: Array, local: bool) -> tuple[Array, Array]:
    """Weighted least squares held to g(1) = f(1), and unless `local` to g(0) = f(0)."""
    features = masks.shape[1]
    ends = np.ones((1, features)) if local else np.array([[1.0] * features, [0.0] * features])
    logits = f(np.concatenate([ends, masks]))
    full, y, root = logits[0], logits[len(ends) :], np.sqrt(weights)[:, None]
    if local:
        fitted = np.linalg.pinv(root * (masks - 1.0), 1e-10) @ (root * (y - full))
        return fitted, full - fitted.sum(0)
    # An equal share of f(1) - f(0) for each feature, plus departures that add up to nothing.
    share, kept = (full - logits[1]) / features, masks.sum(1, keepdims=True)
    departures = np.linalg.pinv(root * (masks - kept / features), 1e-10) @ (root * (y - logits[1] - kept * share))
    return share + departures, logits[1]


BUILT_IN = (Lime, Shap, LeverageShap, RevelLime, RevelShap)


def labelled(methods: Any) -> dict[str, Method]:
    if methods is None:
        methods = [Lime(), Shap()]
    if hasattr(methods, "explain"):
        methods = [methods]
    pairs = (
        list(methods.items()) if isinstance(methods, Mapping) else [(label_of(method), method) for method in methods]
    )
    for label, method in pairs:
        if isinstance(method, type) or not callable(getattr(method, "explain", None)):
            raise TypeError(f"{method!r} is not a method. Pass one such as revel.Lime(), or an object with explain().")
        if [name for name, _ in pairs].count(label) > 1:
            raise ValueError(f"Two methods are called {label!r}. Pass a mapping from label to method.")
    if not pairs:
        raise ValueError("methods is empty. Leave it out for LIME and SHAP.")
    return {str(label): method for label, method in pairs}


def label_of(method: object) -> str:
    return str(method) if isinstance(method, BUILT_IN) else type(method).__name__
