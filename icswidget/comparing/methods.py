"""Ways to fit a linear explanation of all classes at once."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MethodType, SimpleNamespace
from typing import Any, Protocol

import numpy as np
from scipy.special import comb

from icswidget.comparing.importing import import_shap
from icswidget.comparing.leverage import leverage_coalitions
from icswidget.support.checks import between
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.functions import rebuilt
from icswidget.support.statistics import Array

Function = Callable[[Array], Array]


class Method(Protocol):
    """What an explanation method of your own must have: one function, `explain`. It need not inherit from this class.

    Pass an instance among the `methods` of `ics.compare`, `revel.evaluate` or `revel.sweep`.

    Example:
        >>> import numpy as np
        >>> class Occlusion:
        ...     def explain(self, f, features, evaluations, seed):
        ...         whole = f(np.ones((1, features)))[0]
        ...         weights = whole - f(1 - np.eye(features))
        ...         return weights, whole - weights.sum(0)
        >>> ics.revel.evaluate(table_model, rows[:2], [Occlusion(), ics.revel.Shap()], background=rows)
    """

    @with_shared_docs
    def explain(self, f: Function, features: int, evaluations: int, seed: int) -> tuple[Array, Array]:
        """Fit a linear explanation of one example, for all classes at once.

        Args:
            {method_arguments}

        Returns:
            The weights (features, classes) and the intercept (classes,), such that `mask @ weights + intercept` is near
            `f(mask)`.
        """


@dataclass(frozen=True)
class Lime:
    """LIME (local interpretable model-agnostic explanations), as the lime package computes it. Pass it among `methods`.

    It removes features at random, and fits a ridge regression in which the masks that remove few count most. So it
    describes the neighbourhood of the whole input. The masks and their weights are the lime package's own, and the
    ridge is fitted to all classes together. A table's columns are switched off as a picture's regions are, which is not
    what `LimeTabularExplainer` does, so the numbers differ from its numbers.

    Example:
        >>> ics.revel.evaluate(table_model, rows[:2], [ics.revel.Lime()], background=rows).attributions("LIME")
    """

    @with_shared_docs
    def explain(self, f: Function, features: int, evaluations: int, seed: int) -> tuple[Array, Array]:
        """Fit this method's linear explanation of one example. `revel.evaluate` calls it for you.

        Args:
            {method_arguments}

        Returns:
            The weights (features, classes) and the intercept (classes,) of a linear model of the logits.
        """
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
    """Kernel SHAP (Shapley additive explanations), as the shap package computes it. Pass it among `methods`.

    It estimates each feature's Shapley value, which is what the feature adds on average, whichever others are there.
    The masks and their weights are those of `shap.KernelExplainer`. No features are selected, and all classes are
    solved together.

    Example:
        >>> ics.revel.evaluate(table_model, rows[:2], [ics.revel.Shap()], background=rows).attributions("SHAP")
    """

    @with_shared_docs
    def explain(self, f: Function, features: int, evaluations: int, seed: int) -> tuple[Array, Array]:
        """Fit this method's linear explanation of one example. `revel.evaluate` calls it for you.

        Args:
            {method_arguments}

        Returns:
            The weights (features, classes) and the intercept (classes,) of a linear model of the logits.
        """
        shap = import_shap()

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
    """Leverage SHAP, by Musco and Witter. Pass it among `methods`.

    It estimates the same values as `Shap`, which are what each feature adds on average, whichever others are there. It
    has less error on the same budget.

    Example:
        >>> ics.revel.evaluate(table_model, rows[:2], [ics.revel.Shap(), ics.revel.LeverageShap()], background=rows)
    """

    @with_shared_docs
    def explain(self, f: Function, features: int, evaluations: int, seed: int) -> tuple[Array, Array]:
        """Fit this method's linear explanation of one example. `revel.evaluate` calls it for you.

        Args:
            {method_arguments}

        Returns:
            The weights (features, classes) and the intercept (classes,) of a linear model of the logits.
        """
        return _anchored(f, *leverage_coalitions(features, evaluations, np.random.default_rng(seed)), local=False)

    def __str__(self) -> str:
        return "LeverageShap"


@dataclass(frozen=True)
class RevelLime:
    """The variant of LIME in the REVEL paper, whose neighbourhood has a size that you choose. Pass it among `methods`.

    It removes a random number of features, and fits a ridge regression in which the masks that remove few count most.

    Args:
        sigma: The size of the neighbourhood, above 0. The number of features to remove is drawn from an exponential
            distribution with this mean, and is rounded down.

    Example:
        >>> ics.revel.evaluate(table_model, rows[:2], [ics.revel.RevelLime(2), ics.revel.RevelLime(8)], background=rows)
    """

    sigma: float = 4

    def __post_init__(self) -> None:
        between("sigma", self.sigma, 0, math.inf)

    @with_shared_docs
    def explain(self, f: Function, features: int, evaluations: int, seed: int) -> tuple[Array, Array]:
        """Fit this method's linear explanation of one example. `revel.evaluate` calls it for you.

        Args:
            {method_arguments}

        Returns:
            The weights (features, classes) and the intercept (classes,) of a linear model of the logits.
        """
        rng = np.random.default_rng(seed)
        removed = np.minimum(features, np.floor(rng.exponential(self.sigma, evaluations)))
        weights = np.exp(-(removed - removed.min()) / self.sigma**2)
        masks = _without(removed, features, rng)
        return _ridge(masks, f(masks), weights / weights.mean())

    def __str__(self) -> str:
        return f"RevelLime({self.sigma:g})"


@dataclass(frozen=True)
class RevelShap:
    """The variant of SHAP in the REVEL paper. Pass it among `methods`.

    It estimates what each feature adds on average, whichever others are there, from masks that are drawn independently.

    Args:
        local: Whether to remove at most half of the features. It then describes the neighbourhood of the whole input,
            and no longer gives Shapley values.

    Example:
        >>> methods = [ics.revel.RevelShap(), ics.revel.RevelShap(local=True)]
        >>> ics.revel.evaluate(table_model, rows[:2], methods, background=rows)
    """

    local: bool = False

    @with_shared_docs
    def explain(self, f: Function, features: int, evaluations: int, seed: int) -> tuple[Array, Array]:
        """Fit this method's linear explanation of one example. `revel.evaluate` calls it for you.

        Args:
            {method_arguments}

        Returns:
            The weights (features, classes) and the intercept (classes,) of a linear model of the logits.
        """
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
