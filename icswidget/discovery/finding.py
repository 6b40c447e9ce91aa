"""Finding concepts in a model's layer."""

from collections.abc import Container, Sequence
from itertools import count

from icswidget.discovery.dictionary import FoundConcept
from icswidget.discovery.fitting import fit_dictionary, locate
from icswidget.discovery.masks import ConceptMasks
from icswidget.discovery.places import Place
from icswidget.models.torch_model import TorchModel
from icswidget.support import limits
from icswidget.support.checks import integer
from icswidget.support.progress import warn
from icswidget.support.wording import plural

DEFAULT_COUNT = 6


def check_count(n: object) -> int:
    return integer("n, the number of concepts,", n, 2, limits.DISCOVERED)


def find_concepts(
    model: TorchModel, place: Place, n: int, seed: int, progress: bool
) -> tuple[list[FoundConcept], ConceptMasks]:
    """Give the concepts that the examples hold, with the most stable first. The model must read the place's layer."""
    dictionary = fit_dictionary(model, place, n, seed, progress)
    masks = ConceptMasks(dictionary, place.segmenter, locate(model, place, dictionary, progress), seed)
    present = masks.present
    if not present:
        raise ValueError(
            f"At the layer {dictionary.layer!r} the examples are all alike: they fall into one group. "
            "Give examples that differ, or choose another layer with layer=."
        )
    if len(present) < n:
        warn(f"These examples hold only {plural(len(present), 'concept')} at the layer {dictionary.layer!r}, not {n}.")
    present.sort(key=lambda member: -dictionary.stability[member])
    return [FoundConcept(dictionary, (member,)) for member in present], masks


def numbered(concepts: Sequence[FoundConcept], taken: Container[str] = ()) -> dict[str, FoundConcept]:
    """Name them "concept 1" and so on, passing over names that are `taken`."""
    names = (f"concept {number}" for number in count(1))
    free = (name for name in names if name not in taken)
    return dict(zip(free, concepts, strict=False))
