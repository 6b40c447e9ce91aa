"""Where the maps of two explanation methods agree and where they contradict each other, in words."""

from collections.abc import Mapping, Sequence

import numpy as np

from icswidget.comparing.maps import MapPair
from icswidget.comparing.result import MethodComparison
from icswidget.support.wording import first_few, fixed, plural

_NEIGHBOURHOOD = "the neighbourhood of the whole input"
_WAY = "the way from nothing to it"
# What a method describes, by its class. `RevelShap` has a local kind too, so it goes by its label.
_DESCRIBES = {"Lime": _NEIGHBOURHOOD, "RevelLime": _NEIGHBOURHOOD, "Shap": _WAY, "LeverageShap": _WAY}
_REVEL_SHAP_DESCRIBES = {"RevelShap": _WAY, "RevelShap(local)": _NEIGHBOURHOOD}


def agreement_line(pairs: Sequence[MapPair]) -> str:
    """Sum up all the pairs of one example's maps."""
    if not pairs:
        return ""
    if any(np.isnan(pair.similarity) for pair in pairs):
        return "A map is empty, so the maps cannot be compared."
    opposed = {int(feature) for pair in pairs for feature in pair.opposed}
    if not opposed:
        return "The maps do not contradict each other."
    return f"The maps contradict each other on {plural(len(opposed), 'feature')}, marked with dashes."


def most_opposed(pairs: Sequence[MapPair]) -> MapPair:
    """Choose the one pair to describe: the least alike, of those that contradict each other if there are any."""
    return min(pairs, key=lambda pair: (not len(pair.opposed), np.nan_to_num(pair.similarity, nan=np.inf)))


def pair_sentence(pair: MapPair, feature_names: Sequence[str], comparison: MethodComparison) -> str:
    """Say where two methods' maps of one example contradict each other."""
    both = f"{pair.method_a} and {pair.method_b}"
    if np.isnan(pair.similarity):
        return f"{both} cannot be compared, as a map is empty."
    similarity = f"The similarity of the two maps is {fixed(pair.similarity)}."
    if not len(pair.opposed):
        return f"{both} agree on the sign of every feature that matters to both. {similarity}"
    where = first_few([f"“{feature_names[place]}”" for place in pair.opposed])
    why = _why_they_differ(pair.method_a, pair.method_b, comparison.settings["methods"])
    if not pair.has_repeats:
        reasons = ["One repeat cannot show whether that is noise.", *why]
    elif pair.beyond_noise.all():
        reasons = ["That is beyond the noise of the repeats.", *why]
    elif pair.beyond_noise.any():
        reasons = [f"For {pair.beyond_noise.sum()} of these, that is beyond the noise of the repeats.", *why]
    else:
        reasons = ["The repeats vary as much, so this may be noise: try more evaluations."]
    return " ".join([f"{both} contradict each other on {where}.", *reasons, similarity])


def agreement_captions(comparison: MethodComparison) -> list[str]:
    """Say how far the maps agree over all examples. Of many pairs of methods, only the least alike is described."""
    pairs = comparison.agreement.groupby(["method_a", "method_b"], sort=False)
    described = list(pairs)
    captions = []
    if len(described) > 1:
        medians = pairs["similarity"].median()
        described = [described[int(medians.fillna(np.inf).argmin())]]
        captions.append(
            f"The median similarity of two methods' maps is from {fixed(medians.min())} to {fixed(medians.max())}."
        )
    for (a, b), rows in described:
        sentences = [f"{a} and {b} have a median similarity of {fixed(rows['similarity'].median())}."]
        examples = plural(len(rows), "example")
        opposed = rows[rows["opposed"] > 0]
        if opposed.empty:
            sentences.append(f"They contradict each other in none of the {examples}.")
        else:
            commonest = opposed["opposed_features"].explode().value_counts(sort=False).idxmax()
            beyond_noise = int((opposed["beyond_noise"] > 0).sum())
            sentences.append(
                f"They contradict each other in {len(opposed):,} of the {examples}, most often on “{commonest}”, and "
                f"in {beyond_noise:,} that is beyond the noise of the repeats."
            )
            if beyond_noise:
                sentences += _why_they_differ(a, b, comparison.settings["methods"])
        captions.append(" ".join(sentences))
    return captions


def _why_they_differ(a: str, b: str, classes: Mapping[str, str]) -> list[str]:
    """Give one sentence, or none if it is not known what a method describes. `classes` is by the methods' labels."""
    of_a = _described_by(a, classes[a])
    of_b = _described_by(b, classes[b])
    if of_a is None or of_b is None:
        return []
    if of_a != of_b:
        near, far = (a, b) if of_a == _NEIGHBOURHOOD else (b, a)
        return [f"Both can be right: {near} describes {_NEIGHBOURHOOD}, and {far} {_WAY}."]
    if of_a == _WAY:
        return ["Both estimate the Shapley values, so more evaluations will bring them together."]
    return ["They weigh near and far neighbours differently."]


def _described_by(label: str, class_name: str) -> str | None:
    return _REVEL_SHAP_DESCRIBES.get(label) if class_name == "RevelShap" else _DESCRIBES.get(class_name)
