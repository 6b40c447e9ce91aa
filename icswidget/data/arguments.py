"""What is known of a model before it has run. It decides which parts of an item are inputs."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from icswidget.data.dataset import Dataset


@dataclass(frozen=True)
class Arguments:
    """The arguments of a model's `forward`. With the defaults, the model is not known."""

    names: tuple[str, ...] = ()  # those that can be given by name
    positional: tuple[str, ...] = ()  # the keys in a sample of those that can be given by position, in order
    required: tuple[str, ...] = ()
    spare: tuple[str, ...] = ()  # the optional ones that an item's unnamed part might be meant for
    takes_any_name: bool = True
    conventional: bool = False  # it is Hugging Face's, whose optional arguments are never meant by position
    class_names: Collection[str] = ()
    channels: int | None = None  # that its first convolution of pictures takes
    # The model's outputs for the first items of a source, or None if it cannot run on them.
    trial: Callable[["Dataset"], torch.Tensor | None] | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "trial": None}  # it leads to the user's model, which a worker does not need

    @property
    def first(self) -> str:
        """The name of the argument that a lone input goes to."""
        return self.positional[0] if self.positional else ""


def arguments_of(signature: inspect.Signature) -> Arguments:
    given = list(signature.parameters.values())
    named = [one for one in given if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
    ordered = [one for one in given if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
    keys = {one.name: one.name for one in named} | {
        one.name: by_position(place) for place, one in enumerate(ordered) if one not in named
    }
    endless = any(one.kind is one.VAR_POSITIONAL for one in given)
    further = [by_position(place) for place in range(8)] if endless and not named and not ordered else []
    return Arguments(
        tuple(one.name for one in named),
        (*(keys[one.name] for one in ordered), *further),
        tuple(keys[one.name] for one in given if one.name in keys and one.default is one.empty),
        (*(one.name for one in named if one.default is None), *further[1:]),
        any(one.kind is one.VAR_KEYWORD for one in given),
    )


def by_position(place: int) -> str:
    """A sample's key for an argument that has no name."""
    return f"#{place + 1}" if place else ""
