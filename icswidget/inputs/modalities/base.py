"""What the rest of icswidget may ask of a kind of input."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NotRequired, TypeAlias, TypedDict

import numpy as np
import pandas as pd
from torch import nn

from icswidget.inputs.feeder import Feeder
from icswidget.inputs.previews import Preview
from icswidget.inputs.samples import Sample, main_input, with_main_input
from icswidget.inputs.sources import Source
from icswidget.support.statistics import Array

if TYPE_CHECKING:
    from icswidget.inputs.modalities.fill import Fill

Inputs: TypeAlias = Sample | pd.DataFrame | list[str]  # a batch, either model-ready or raw
Upload = Literal["pictures", "texts"]


class Features:
    """A way to split an example into the features that LIME and SHAP remove."""


class Drawing(TypedDict):
    """A picture with its fill and the feature of each pixel, or words, or columns as name, value and fill."""

    picture: NotRequired[Preview]
    fill: NotRequired[Preview]
    segments: NotRequired[np.ndarray]
    words: NotRequired[list[str]]
    columns: NotRequired[list[tuple[str, str, str]]]


@dataclass(frozen=True)
class Masked:
    """An example whose features can be switched off."""

    kind: str  # what the features are part of: a "picture", a "text" or a "table"
    count: int
    render: Callable[[Array], Inputs]  # masks (m, count), true where a feature stays
    drawing: Drawing
    note: str | None = None
    other_fill: str = "for token ids, the padding id"  # what to try if the model fails on a masked example


class Modality(ABC):
    """It holds no state. The methods that are not abstract suit a modality that has nothing special to say."""

    name: ClassVar[str]  # in messages and in saved files
    model_ready: ClassVar[bool] = False  # `preprocess` is not applied
    preprocess_advice: ClassVar[str | None] = None  # set if no torch model can take the items without `preprocess`
    functions_take_raw: ClassVar[bool] = False  # with no `preprocess`, a plain function gets the items themselves
    slow_to_decode: ClassVar[bool] = False
    varies_in_length: ClassVar[bool] = False  # so examples differ in their number of features
    upload: ClassVar[Upload | None] = None  # how the widget takes new items
    splitting_advice: ClassVar[str]  # names the kinds of features that `mask` takes
    feature_choices: ClassVar[Sequence[Features]] = ()  # what the widget offers

    # Reading.

    @abstractmethod
    def holds(self, item: Any, as_text: bool) -> bool:
        """Whether the item has a type of this modality. `as_text` says that strings are text, and not paths."""

    def claims(self, first: Any, as_text: bool) -> bool:
        """Whether a source that starts with this item has this modality."""
        return self.holds(first, as_text)

    def load(self, item: Any, name: str) -> Any:
        """The one form that the other methods get, and that this one takes too. Its content is the item's identity."""
        return item

    def as_batch(self, example: Any, like: Sample | None, preprocess: Any) -> Any:
        """A lone example in a list or a batch, if it is one of this modality's. `like` is a sample of the model's."""
        return example

    # Feeding.

    def ways_to_feed(self, source: Source, modules: Sequence[nn.Module]) -> list[tuple[bool, str]]:
        """The values of a feeder's `grey` and `form` to try in turn, until the model runs."""
        first = next((module for module in modules if isinstance(module, nn.Conv2d)), None)
        return [(first is not None and first.in_channels == 1, "pillow")]

    @abstractmethod
    def prepare(self, feeder: Feeder, item: Any, name: str) -> Sample: ...

    def another(self, sample: Sample) -> Sample:
        """A different input of the same shape, to check a model with when a source has only one."""
        return with_main_input(sample, main_input(sample).flip(-1))

    def smaller(self, item: Any) -> list[Any]:
        """Versions that are cheaper to run, the smallest first. `preprocess` or the model may well refuse them."""
        return []

    def for_watching(self, item: Any) -> Any:
        """A version that shows any change in `preprocess`, and that is cheap enough to preprocess on every call."""
        return item

    def blank(self, source: Source, feeder: Feeder, like: Sample, colour: str, seed: int) -> Sample | None:
        """A raw "black", "white" or "noise" item in the shape of `like`. With None, model-ready values are used."""
        return None

    def altered(self, source: Source, index: int, seed: Sequence[int]) -> Any:
        """A random copy of an item, for `augment=`."""
        raise ValueError(f"augment= alters raw pictures, and {source.title} holds {self.name}s. Use augment=0.")

    def to_witness(self, item: Any, feeder: Feeder) -> Any:
        """The item, or a stand-in, as data that a file can hold."""
        return item

    def from_witness(self, saved: Any, feeder: Feeder) -> Any:
        return saved

    # Showing.

    @abstractmethod
    def preview(self, source: Source, index: int, feeder: Feeder) -> Preview: ...

    def words(self, source: Source, index: int, feeder: Feeder) -> list[tuple[str, list[int]]] | None:
        """If the model reads tokens: each word, or special token, with the positions of its tokens."""
        return None

    def crop(self, source: Source, index: int, feeder: Feeder, edges: Sequence[float]) -> Any:
        """A part (left, top, right and bottom, from 0 to 1), enlarged, as an item like the source's own."""
        raise ValueError(f"Boxes can be drawn on pictures only, and {source.describe(index)} is not one.")

    # Masking.

    @abstractmethod
    def default_features(self, source: Source, feeder: Feeder, divisions: int) -> Features:
        """`divisions` is how many parts along each side the model's cost allows."""

    def mask(self, example: Source, features: Features, fill: "Fill") -> Masked | None:
        """The example split into these features, or None if they do not suit this modality."""
        return None
