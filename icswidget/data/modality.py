"""What the rest of icswidget may ask of a kind of input."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from torch import nn

from icswidget.data.display import Preview, as_preview, together
from icswidget.data.layouts import layouts_of
from icswidget.data.layouts.base import Layout
from icswidget.data.layouts.rows import FixedLayout
from icswidget.data.preprocessor import Preprocessor, Readable
from icswidget.data.samples import Sample, main_input, main_key, with_main_input

Upload = Literal["pictures", "texts"]


class Modality(ABC):
    """How items of one kind are read, prepared for the model and shown. It holds no state.

    The methods that are not abstract suit a modality that has nothing special to say.
    """

    name: ClassVar[str]  # in messages and in saved files
    model_ready: ClassVar[bool] = False  # `preprocess` is not applied
    preprocess_advice: ClassVar[str | None] = None  # set if no torch model can take the items without `preprocess`
    functions_take_raw: ClassVar[bool] = False  # with no `preprocess`, a plain function gets the items themselves
    slow_to_decode: ClassVar[bool] = False
    varies_in_length: ClassVar[bool] = False  # so examples differ in their number of features
    upload: ClassVar[Upload | None] = None  # how the widget takes new items
    takes_named_preprocess: ClassVar[bool] = False  # a dict with one for each input

    # Reading.

    @abstractmethod
    def holds(self, item: Any, as_text: bool) -> bool:
        """Whether the item has a type of this modality. `as_text` says that strings are text, and not paths."""

    def claims(self, first: Any, as_text: bool, preprocessor: Preprocessor) -> bool:
        """Whether a dataset that starts with this item has this modality."""
        return self.holds(first, as_text)

    def load(self, item: Any, name: str) -> Any:
        """The one form that the other methods get, and that this one takes too. Its content is the item's identity."""
        return item

    def title_of(self, item: Any) -> str | None:
        """A name for an item that is better than its position."""
        return None

    def as_batch(self, example: Any, like: Sample | None, preprocess: Any) -> Any:
        """A lone example in a list or a batch, if it is one of this modality's. `like` is a sample of the model's."""
        return example

    # Preparing.

    def ways_to_feed(
        self, dataset: Readable, preprocessor: Preprocessor, modules: Sequence[nn.Module]
    ) -> list[tuple[bool, str]]:
        """The values of a preprocessor's `grey` and `form` to try in turn, until the model runs."""
        return [(takes_grey(modules), "pillow")]

    @abstractmethod
    def prepare(self, preprocessor: Preprocessor, item: Any, name: str) -> Sample:
        """A loaded item as the model takes it. `name` is for messages."""

    def layouts(self, sample: Sample, preprocessor: Preprocessor) -> dict[str, Layout]:
        """What each of a prepared item's inputs is."""
        return layouts_of(sample, preprocessor)

    def another(self, sample: Sample) -> Sample:
        """A different input of the same shape, to check a model with when a dataset has only one."""
        return with_main_input(sample, main_input(sample).flip(-1))

    def blank(
        self, dataset: Readable, preprocessor: Preprocessor, like: Sample, colour: str, seed: int
    ) -> Sample | None:
        """A raw "black", "white" or "noise" item in the shape of `like`. With None, model-ready values are used."""
        return None

    def altered(self, dataset: Readable, index: int, seed: Sequence[int]) -> Any:
        """A random copy of an item, for `augment=`."""
        raise ValueError(f"augment= alters raw pictures, and {dataset.title} holds {self.name}s. Use augment=0.")

    def to_witness(self, item: Any, preprocessor: Preprocessor) -> Any:
        """The item, or a stand-in, as data that a file can hold."""
        return item

    def from_witness(self, saved: Any, preprocessor: Preprocessor) -> Any:
        return saved

    # Showing.

    def preview(self, dataset: Readable, index: int, preprocessor: Preprocessor) -> Preview:
        """By default an item is shown as the model sees it: after `preprocess`, input by input."""
        sample = preprocessor.sample(dataset, index)
        layouts = self.layouts(sample, preprocessor)
        main_first = sorted(layouts, key=lambda key: key != main_key(sample))
        keys = [key for key in main_first if not (isinstance(layouts[key], FixedLayout) and sample[key].ndim)]
        if len(keys) > 1:
            return together({key: layouts[key].preview() for key in keys})
        return as_preview(layouts[(keys or main_first)[0]].preview())

    def notes(self, dataset: Readable, preprocessor: Preprocessor) -> list[str]:
        """What the user should know of how the items are understood."""
        return []

    def shown_as(self, item: Any, key: str, preprocessor: Preprocessor) -> str:
        """The name that a preview gives to the input which becomes this argument of the model."""
        return key

    def words(self, dataset: Readable, index: int, preprocessor: Preprocessor) -> list[tuple[str, list[int]]] | None:
        """If the model reads tokens: each word, or special token, with the positions of its tokens."""
        return None

    def crop(self, dataset: Readable, index: int, preprocessor: Preprocessor, edges: Sequence[float]) -> Any:
        """A part (left, top, right and bottom, from 0 to 1), enlarged, as an item like the dataset's own."""
        raise ValueError(f"Boxes can be drawn on pictures only, and {dataset.describe(index)} is not one.")

    # Taking an item apart.

    def parts(self, item: Any, preprocessor: Preprocessor) -> dict[Any, Any]:
        """A loaded item's inputs, each as a text, a PIL picture, a table of one row or a `Layout`."""
        return {"": item}

    def with_parts(self, item: Any, edited: Mapping[Any, Any]) -> Any:
        """The item with some of its `parts` replaced. A tensor stands in the place of a `Layout`."""
        return edited[""]


def takes_grey(modules: Sequence[nn.Module]) -> bool:
    """Whether a model's first convolution of pictures takes one channel."""
    first = next((module for module in modules if isinstance(module, nn.Conv2d)), None)
    return first is not None and first.in_channels == 1
