"""What is asked of a splitter."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from icswidget.data.dataset import Dataset
from icswidget.data.preprocessor import Preprocessor
from icswidget.interventions.features import FeatureScheme, Masked
from icswidget.interventions.fill import Fill


class Splitter(ABC):
    """Splits the examples of one modality into features. It holds no state."""

    @abstractmethod
    def default_features(self, dataset: Dataset, fill: Fill, divisions: int) -> FeatureScheme:
        """The features to use unasked. The model's cost allows `divisions` parts along each side of a picture."""

    @abstractmethod
    def settled_fill(self, dataset: Dataset, features: FeatureScheme, fill: Fill) -> Any:
        """The fill's value, with the default for these examples wherever the user has given none."""

    def feature_choices(self, dataset: Dataset, preprocessor: Preprocessor) -> Sequence[FeatureScheme]:
        """What the widget offers."""
        return ()

    @abstractmethod
    def advice(self, dataset: Dataset, preprocessor: Preprocessor) -> str:
        """The kinds of features that `split` takes, as a message names them."""

    @abstractmethod
    def split(self, example: Dataset, features: FeatureScheme, fill: Fill) -> Masked | None:
        """The example split into these features, or None if they do not suit it."""
