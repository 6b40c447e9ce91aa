from icswidget.data.sources.reader import Texts
from icswidget.models.reading import as_dataset, as_one_example, read_examples

__all__ = ["Texts", "as_dataset", "as_one_example", "read_examples"]
