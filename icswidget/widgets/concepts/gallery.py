"""The examples that a concept widget shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from icswidget.data.dataset import Dataset
from icswidget.models.labels import UNLABELLED, read_labels
from icswidget.models.labels.values import Labels
from icswidget.models.reading import read_examples
from icswidget.support.checks import integer


@dataclass(frozen=True, eq=False)
class Gallery:
    """The examples: those that the widget was given, then those that were added in the view."""

    given: Dataset
    labels: Labels | None  # of `given`
    own_labels: bool  # whether the labels came with the items
    added: tuple[Dataset, ...] = ()
    omitted: tuple[int, ...] = ()  # positions among all of those, in the order in which they were left out

    @property
    def _added_count(self) -> int:
        return sum(map(len, self.added))

    @cached_property
    def _shown(self) -> list[int]:
        return sorted(set(range(len(self.given) + self._added_count)) - set(self.omitted))

    @cached_property
    def dataset(self) -> Dataset:
        whole = sum(self.added, self.given)
        return whole.part(self._shown) if self.omitted else whole

    @property
    def all_labels(self) -> Labels:
        if self.labels is None:
            return UNLABELLED
        return self.labels.take(i if i < len(self.given) else None for i in self._shown)

    def without(self, example: int) -> "Gallery":
        if len(self._shown) == 1:
            raise ValueError("This is the only example. Add another before leaving it out.")
        position = self._shown[integer("example", example, 0, len(self._shown) - 1)]
        return replace(self, omitted=(*self.omitted, position))

    def renewed(self, class_names: Sequence[str], refreshing: bool) -> "Gallery":
        """Read the examples again if their data has changed."""
        given = self.given.renewed(refreshing)
        if given is self.given:
            return self
        given = read_examples(given, None)
        labels = self.labels
        if self.own_labels:
            labels = read_labels(None, given, class_names)
        elif labels:
            labels = labels.take(self._former_positions(given))
        return replace(self, given=given, labels=labels, omitted=self._omitted_from(given))

    def _former_positions(self, given: Dataset) -> list[int | None]:
        """Find where each item's label was. A label follows its item, or stays in its place if that was overwritten."""
        old_keys = [self.given.key(index) for index in range(len(self.given))]
        old_positions = {key: index for index, key in enumerate(old_keys)}
        has_same_names = given.names == self.given.names
        positions = []
        for index in range(len(given)):
            key = given.key(index)
            stays = has_same_names and (key == old_keys[index] or key not in old_positions)
            positions.append(index if stays else old_positions.get(key))
        return positions

    def _omitted_from(self, given: Dataset) -> tuple[int, ...]:
        """If items have come or gone, those that were left out are known by their names."""
        if given.names == self.given.names:
            return self.omitted
        old_count = len(self.given)
        names = {self.given.names[i] for i in self.omitted if i < old_count}
        omitted = [i for i, name in enumerate(given.names) if name in names]
        omitted += [i - old_count + len(given) for i in self.omitted if i >= old_count]
        return tuple(omitted) if len(omitted) < len(given) + self._added_count else ()
