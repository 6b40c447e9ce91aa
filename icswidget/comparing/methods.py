"""Ways to fit a linear explanation of all classes at once."""

import importlib
import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from types import MethodType, SimpleNamespace
from typing import Any, Protocol

import numpy as np
from scipy.special import comb

from icswidget.support.checks import between
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.references import rebuilt
from icswidget.support.statistics import Array

Function = Callable[[Array], Array]

_LIME_TEXT_SCALE = 100  # lime's text explainer multiplies its distances by this
_LIME_BATCH = 1000  # of the stand-in pictures, which are tiny
_LEAST_SINGULAR_VALUE = 1e-10  # as a share of the largest; a smaller one is rounding


@cache
def import_shap() -> Any:
    """Import shap, which is slow, on a thread of its own.

    shap keeps the errors of its optional imports for good, and their tracebacks hold every frame that led to the
    import. Those would hold the user's model.
    """
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(importlib.import_module, "shap").result()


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

        if getattr(f, "kind", None) == "text":
            masks, kernel = _lime_text_masks(features, evaluations, seed)
            scale = _LIME_TEXT_SCALE
        else:
            masks, kernel = _lime_picture_masks(features, evaluations, seed)
            scale = 1
        distances = pairwise_distances(masks, masks[:1], metric="cosine").ravel()
        return _ridge(masks, f(masks), kernel(distances * scale))

    def __str__(self) -> str:
        return "LIME"


def _lime_picture_masks(features: int, evaluations: int, seed: int) -> tuple[Array, Function]:
    """Run lime's picture explainer on a picture with one pixel for each feature."""
    from lime import lime_image

    explainer = lime_image.LimeImageExplainer(random_state=seed)
    picture = np.ones((1, features, 1))
    draw = rebuilt(lime_image.LimeImageExplainer.data_labels, {"tqdm": iter})  # it has no switch for its progress bar
    segments = np.arange(features)[None]
    masks, _ = draw(explainer, picture, 0 * picture, segments, lambda x: x[:, 0, :1, 0], evaluations, _LIME_BATCH)
    return masks, explainer.base.kernel_fn


def _lime_text_masks(features: int, evaluations: int, seed: int) -> tuple[Array, Function]:
    """Run lime's text explainer on a text with one made-up word for each feature."""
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
        masks, weights = leverage_coalitions(features, evaluations, np.random.default_rng(seed))
        return _anchored(f, masks, weights, local=False)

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
            removed = features - masks.sum(1)
            is_wanted = (removed >= 1) & (removed <= most)
            removed = removed[is_wanted]
            kernel = (features - 1) / (comb(features, removed) * removed * (features - removed))
            return _anchored(f, masks[is_wanted], kernel, local)
        rng = np.random.default_rng(seed)
        sizes = np.arange(1, most + 1)
        odds = 1 / (sizes * (features - sizes))
        masks = _without(rng.choice(sizes, evaluations, p=odds / odds.sum()), features, rng)
        return _anchored(f, masks, np.ones(evaluations), local)  # drawn by the kernel, so not weighted by it again

    def __str__(self) -> str:
        return "RevelShap(local)" if self.local else "RevelShap"


def _without(removed: Array, features: int, rng: np.random.Generator) -> Array:
    """Draw masks that lack these numbers of features, chosen at random."""
    return rng.permuted(np.arange(features) >= removed[:, None], axis=1)


def _ridge(masks: Array, logits: Array, weights: Array) -> tuple[Array, Array]:
    from sklearn.linear_model import Ridge

    fit = Ridge(alpha=1).fit(masks.astype(float), logits, sample_weight=weights)
    return fit.coef_.reshape(logits.shape[1], -1).T, np.atleast_1d(fit.intercept_)


def _anchored(f: Function, masks: Array, weights: Array, local: bool) -> tuple[Array, Array]:
    """Fit weighted least squares that are exact with every feature kept, and unless `local` with every one removed."""
    features = masks.shape[1]
    ends = np.ones((1, features)) if local else np.array([np.ones(features), np.zeros(features)])
    logits = f(np.concatenate([ends, masks]))
    whole = logits[0]
    masked = logits[len(ends) :]
    if local:
        fitted = _least_squares(masks - 1.0, masked - whole, weights)
        return fitted, whole - fitted.sum(0)
    # Each feature gets an equal share of the whole change, plus departures that add up to nothing.
    empty = logits[1]
    share = (whole - empty) / features
    kept = masks.sum(1, keepdims=True)
    departures = _least_squares(masks - kept / features, masked - empty - kept * share, weights)
    return share + departures, empty


def _least_squares(design: Array, targets: Array, weights: Array) -> Array:
    roots = np.sqrt(weights)[:, None]
    return np.linalg.pinv(roots * design, _LEAST_SINGULAR_VALUE) @ (roots * targets)


def labelled(methods: Any) -> dict[str, Method]:
    """Check the user's `methods`, and give each its label."""
    if methods is None:
        methods = [Lime(), Shap()]
    if hasattr(methods, "explain"):
        methods = [methods]
    if isinstance(methods, Mapping):
        pairs = list(methods.items())
    else:
        pairs = [(label_of(method), method) for method in methods]
    labels = [label for label, _ in pairs]
    for label, method in pairs:
        if isinstance(method, type) or not callable(getattr(method, "explain", None)):
            raise TypeError(f"{method!r} is not a method. Pass one such as revel.Lime(), or an object with explain().")
        if labels.count(label) > 1:
            raise ValueError(f"Two methods are called {label!r}. Pass a mapping from label to method.")
    if not pairs:
        raise ValueError("methods is empty. Leave it out for LIME and SHAP.")
    return {str(label): method for label, method in pairs}


def label_of(method: object) -> str:
    is_built_in = isinstance(method, Lime | Shap | LeverageShap | RevelLime | RevelShap)
    return str(method) if is_built_in else type(method).__name__


_CANDIDATES = 16  # for each mask that is taken
_AT_ONCE = 64  # masks of one size that are chosen together, which keeps the time linear in the budget
_ROUNDING = 1e-9  # overlaps that differ by less than this share are equal


def leverage_coalitions(features: int, evaluations: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw at most `evaluations` distinct masks in complementary pairs, with as many of each size as of any other."""
    sizes = range(1, features // 2 + 1)  # of the smaller mask in a pair
    pairs = [math.comb(features, size) // (2 if 2 * size == features else 1) for size in sizes]
    counts = _pairs_to_draw(features, pairs, evaluations // 2, rng)
    masks = [np.zeros((0, features), dtype=bool)]
    weights = [np.zeros(0)]
    covered = np.zeros((features, features))  # the regression's normal matrix so far
    for size, available, count in zip(sizes, pairs, counts, strict=True):
        if not count:
            continue
        # The Shapley kernel of a whole size, shared among the masks that stand for it.
        weight = (0.5 if 2 * size == features else 1) / (size * (features - size)) / count
        pool = _distinct_masks(features, size, min(available, _CANDIDATES * count), available, rng)
        rounds = math.ceil(count / _AT_ONCE)
        for part, wanted in zip(np.array_split(pool, rounds), np.array_split(range(count), rounds), strict=True):
            rows = (part - size / features) * weight**0.5
            chosen = _least_alike(rows, len(wanted), covered)
            covered += rows[chosen].T @ rows[chosen]
            masks += [part[chosen], ~part[chosen]]
        weights.append(np.full(2 * count, weight))
    return np.concatenate(masks), np.concatenate(weights)


def _least_alike(rows: Array, count: int, covered: Array) -> list[int]:
    """Choose, one by one, the rows that overlap least with those before. The paper takes any, for a larger error."""
    if count == len(rows):
        return list(range(count))
    overlap = ((rows @ covered) * rows).sum(1)
    chosen = []
    for _ in range(count):
        # The first of equals, so that the choice does not turn on a processor's rounding.
        best = int(np.argmax(overlap <= overlap.min() + _ROUNDING * abs(overlap.min())))
        chosen.append(best)
        overlap += (rows @ rows[best]) ** 2
        overlap[best] = np.inf
    return chosen


def _pairs_to_draw(features: int, pairs: list[int], budget: int, rng: np.random.Generator) -> list[int]:
    """Share the budget among the sizes. What a small size cannot use goes to the others."""
    # A pair of the middle size holds two masks of that size, so it gets half a share.
    claims = np.where(2 * np.arange(1, len(pairs) + 1) == features, 0.5, 1)
    most = np.array([min(count, budget) for count in pairs])
    shares = np.zeros(len(pairs))
    waiting = claims.sum()
    for size in np.argsort(most / claims, kind="stable"):
        shares[size] = min(most[size], (budget - shares.sum()) * claims[size] / waiting)
        waiting -= claims[size]
    ends = np.floor(np.cumsum(shares).round(6) + rng.random())  # each share is rounded up or down, and the sum is kept
    return np.diff(ends, prepend=0).astype(int).tolist()


def _distinct_masks(features: int, size: int, count: int, pairs: int, rng: np.random.Generator) -> Array:
    """Draw `count` masks that keep `size` features, of which no two are equal or complementary."""
    is_middle = 2 * size == features
    if pairs <= 2 * count:
        every = [kept for kept in combinations(range(features), size) if not is_middle or kept[0] == 0]
        masks = np.zeros((count, features), dtype=bool)
        np.put_along_axis(masks, rng.permutation(np.array(every))[:count], True, axis=1)
        return masks
    distinct: dict[bytes, Array] = {}
    while len(distinct) < count:
        drawn = rng.permuted(np.tile(np.arange(features) < size, (count - len(distinct), 1)), axis=1)
        if is_middle:  # of a mask and its complement, take the one that keeps the first feature
            drawn = drawn == drawn[:, :1]
        distinct |= {mask.tobytes(): mask for mask in drawn}
    return np.array(list(distinct.values()))
