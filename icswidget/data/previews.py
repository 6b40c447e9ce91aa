"""The previews of a dataset's items."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from icswidget.data.dataset import Dataset
from icswidget.data.display import CUT, Preview
from icswidget.data.modalities.text import Text, text_as_read
from icswidget.data.preprocessor import Preprocessor
from icswidget.support.cache import Cache
from icswidget.support.progress import warn

_CACHED_BYTES = 32 * 2**20
_LOST = " has changed or is gone"


class Previews(Sequence[Preview]):
    """Previews of a dataset, made on demand. An item that is no longer as it was read gets a notice in their place."""

    def __init__(self, dataset: Dataset, preprocessor: Preprocessor) -> None:
        self.dataset = dataset
        self.preprocessor = preprocessor
        self._cache: Cache[Preview] = Cache(_CACHED_BYTES)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: Any) -> Any:
        if not 0 <= index < len(self):
            raise IndexError(index)
        if preview := self._preview(index):
            self._cache.put(index, preview, len(str(preview)))
        return preview or self._notice(index)

    def __iter__(self) -> Iterator[Preview]:
        lost = []
        for index in range(len(self)):
            preview = self._preview(index)
            if not preview:
                lost.append(self.dataset.describe(index))
            yield preview or self._notice(index)
        if lost:
            others = f" and {len(lost) - 1:,} more" if len(lost) > 1 else ""
            warn(f"A notice stands in place of {lost[0]}{others}, which changed after the scores were computed.")

    def _preview(self, index: int) -> Preview | None:
        try:
            return self._cache.get(index) or self.dataset.modality.preview(self.dataset, index, self.preprocessor)
        except (OSError, ValueError):
            return None

    def _notice(self, index: int) -> Preview:
        return {"text": self.dataset.names[index] + _LOST}


def whole_text(previews: Sequence[Preview], index: int) -> str | None:
    """Give all that the model reads of an item, if that is a text. Where only its preview is at hand, give that."""
    preview = previews[index]
    if "text" not in preview or "others" in preview or "image" in preview:
        return None
    if isinstance(previews, Previews) and isinstance(previews.dataset.modality, Text) and CUT in preview["text"]:
        with suppress(ValueError):  # the item has changed
            return text_as_read(previews.dataset.load(index), previews.preprocessor)
    return preview["text"]


def is_notice(preview: Preview) -> bool:
    """Whether it stands in the place of an item that could no longer be read."""
    return preview.get("text", "").endswith(_LOST)
