"""Where the methods' maps of one example agree, and where they contradict each other."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from icswidget.comparing.details import ExampleDetail, RevelDetails
from icswidget.comparing.explanation import removal_effects
from icswidget.support.statistics import Array, t_reach
from icswidget.support.wording import first_few, fixed, plural

_VISIBLE = 0.1  # of a map's largest value; a fainter feature contradicts nothing
_NEIGHBOURHOOD, _WAY = "the neighbourhood of the whole input", "the way from nothing to it"
# By the class of the method. `RevelShap` is left out, as it has a local kind too.
_DESCRIBES = {"Lime": _NEIGHBOURHOOD, "RevelLime": _NEIGHBOURHOOD, "Shap": _WAY, "LeverageShap": _WAY}
_BY_LABEL = {"RevelShap": _WAY, "RevelShap(local)": _NEIGHBOURHOOD}


@dataclass(frozen=True)
class Pair:
    """Two methods' maps for one class."""

    a: str
    b: str
    similarity: float  # the cosine of the two
    opposed: Array  # the features with opposite signs, largest first
    steady: Array  # for each of those, whether both signs are beyond the noise of the repeats
    tested: bool  # whether there are repeats to tell that by


class Maps:
    """For each method, (features, classes): by how much removing one feature lowers each class's log-odds."""

    def __init__(self, detail: ExampleDetail) -> None:
        self.labels = [run.method for run in detail.runs]
        self.effects = np.array([run.effects for run in detail.runs])
        self._repeats = repeats = len(detail.runs[0].weights)
        self._margins = np.full(self.effects.shape, np.inf)
        for margin, run in zip(self._margins, detail.runs if repeats > 1 else (), strict=False):
            each = [removal_effects(*parts) for parts in zip(run.weights, run.intercepts, strict=True)]
            margin[:] = t_reach(repeats - 1) * np.std(each, axis=0, ddof=1) / repeats**0.5

    def pairs(self, target: int) -> Iterator[Pair]:
        values = self.effects[..., target]
        scaled, clear = relative(values), np.abs(values) > self._margins[..., target]
        cosines = similarities(values)
        for a, b in combinations(range(len(values)), 2):
            fainter = np.minimum(np.abs(scaled[a]), np.abs(scaled[b]))
            order = np.argsort(-fainter, kind="stable")
            opposed = order[((scaled[a] * scaled[b] < 0) & (fainter >= _VISIBLE))[order]]
            steady = (clear[a] & clear[b])[opposed]
            yield Pair(self.labels[a], self.labels[b], float(cosines[a, b]), opposed, steady, self._repeats > 1)


def relative(values: Array) -> Array:
    """Each row, scaled so that its largest entry has size 1."""
    return values / np.abs(values).max(-1, keepdims=True).clip(1e-300)


def similarities(maps: Array) -> Array:
    """The cosine of each row with each. It is NaN for a row of zeros."""
    lengths = np.linalg.norm(scaled := relative(maps), axis=1, keepdims=True)
    units = scaled / np.where(lengths > 0, lengths, np.nan)
    return (units @ units.T).clip(-1, 1)


def agreement_table(details: RevelDetails) -> pd.DataFrame:
    rows = []
    for example, detail in details.items():
        features = detail.features
        for pair in Maps(detail).pairs(int(detail.logits.argmax())):
            names = tuple(features[place].name for place in pair.opposed)
            rows.append((pair.a, pair.b, example, pair.similarity, len(names), int(pair.steady.sum()), names))
    columns = ["method_a", "method_b", "example", "similarity", "opposed", "beyond_noise", "opposed_features"]
    return pd.DataFrame(rows, columns=columns)


def pair_in_words(pair: Pair, names: Sequence[str], kinds: Mapping[str, str]) -> str:
    """`kinds` holds the class of each method, by its label."""
    both, similarity = f"{pair.a} and {pair.b}", f"The similarity of the two maps is {fixed(pair.similarity)}."
    if np.isnan(pair.similarity):
        return f"{both} cannot be compared, as a map is empty."
    if not len(pair.opposed):
        return f"{both} agree on the sign of every feature that matters to both. {similarity}"
    where = first_few([f"“{names[place]}”" for place in pair.opposed])
    why = _why(pair.a, pair.b, kinds)
    if not pair.tested:
        noise = "One repeat cannot show whether that is noise."
    elif not pair.steady.any():
        noise, why = "The repeats vary as much, so this may be noise: try more evaluations.", ""
    else:
        which = "That is" if pair.steady.all() else f"For {pair.steady.sum()} of these, that is"
        noise = f"{which} beyond the noise of the repeats."
    return " ".join(filter(None, [f"{both} contradict each other on {where}.", noise, why, similarity]))


def overall_in_words(table: pd.DataFrame, kinds: Mapping[str, str]) -> list[str]:
    """A sentence for each pair of methods in an `agreement_table`."""
    sentences = []
    for (a, b), rows in table.groupby(["method_a", "method_b"], sort=False):
        opposed, examples = rows[rows["opposed"] > 0], plural(len(rows), "example")
        sentence = f"{a} and {b} have a median similarity of {fixed(rows['similarity'].median())}. "
        if opposed.empty:
            sentences.append(f"{sentence}They contradict each other in none of the {examples}.")
            continue
        commonest = opposed["opposed_features"].explode().value_counts(sort=False).idxmax()
        steady = int((opposed["beyond_noise"] > 0).sum())
        sentence += (
            f"They contradict each other in {len(opposed):,} of the {examples}, most often on “{commonest}”, and in "
            f"{steady:,} that is beyond the noise of the repeats. {_why(a, b, kinds) if steady else ''}"
        )
        sentences.append(sentence.strip())
    return sentences


def _why(a: str, b: str, kinds: Mapping[str, str]) -> str:
    described = {m: _BY_LABEL.get(m) if kinds[m] == "RevelShap" else _DESCRIBES.get(kinds[m]) for m in (a, b)}
    if set(described.values()) == {_NEIGHBOURHOOD, _WAY}:
        near, far = (a, b) if described[a] == _NEIGHBOURHOOD else (b, a)
        return f"Both can be right: {near} describes {_NEIGHBOURHOOD}, and {far} {_WAY}."
    if set(described.values()) == {_WAY}:
        return "Both estimate the Shapley values, so more evaluations will bring them together."
    return "They weigh near and far neighbours differently." if all(described.values()) else ""
