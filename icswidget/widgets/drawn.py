"""A widget that the front end draws. It is sent the script and the styles for its own kind of state, and no others."""

from typing import Any

import anywidget
import traitlets

from icswidget.storage.files import PathLike, replacing
from icswidget.widgets import export
from icswidget.widgets.protocol import PageData, State, Status

IDLE: Status = {"job": None, "error": None, "notices": [], "outdated": None}


class Drawn(anywidget.AnyWidget):  # type: ignore[misc]
    _state: Any = traitlets.Dict().tag(sync=True)
    _status: Any = traitlets.Dict().tag(sync=True)
    _memory: Any = traitlets.Dict().tag(sync=True)  # what was chosen in the view, so that it outlasts a reload
    _id = traitlets.Unicode().tag(sync=True)

    def _draw(self, state: State, **traits: Any) -> None:
        # As text: a path would keep every closed widget alive.
        self._esm, self._css = export.bundle(state)
        super().__init__(_state=state, _status=IDLE, **traits)
        self._id = self.model_id

    def _view(self, **kwargs: Any) -> Any:
        """What a host needs to draw the live widget: data and metadata."""
        return super()._repr_mimebundle_(**kwargs)


def write_page(path: PathLike, title: str, content: PageData) -> None:
    text = export.page(title, content)
    with replacing(path) as file:
        file.write(text.encode(errors="replace"))
