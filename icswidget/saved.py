"""Opening a saved result of either kind."""

from icswidget.concepts import result as concepts
from icswidget.revel import result as revel
from icswidget.support import archive


def load(path: archive.PathLike) -> concepts.ConceptResult | revel.RevelResult:
    """Open what a result's `save` wrote. No model is needed, and nothing in the file is run."""
    builders = {"concept result": concepts.restore_result, "revel result": revel.restore_result}
    return archive.load(path, builders, "Open an explainer with ics.ConceptExplainer.load(path, model).")
