"""A progress bar, for a terminal or a notebook."""

from html import escape
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display
from tqdm import tqdm


class Bar(tqdm):  # type: ignore[misc]
    """In a notebook it is plain output, which goes away when the work is done.

    tqdm's own notebook bar is a widget. Once that is closed, a reload of the page shows an error in its place.
    """

    monitor_interval = 0  # its thread would draw into whichever cell ran last
    _output: Any = None

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if not hasattr(get_ipython(), "kernel"):
            return super().display(msg, pos)
        if msg is None:
            text = self.format_meter(
                **{**self.format_dict, "bar_format": "{desc}: {percentage:.0f}%, {remaining} left"}
            )
            bar = f'<progress value="{self.n}" max="{self.total}" aria-label="Progress"></progress>'
            data = {"text/html": f"{bar} {escape(text)}", "text/plain": text}
            if self._output:
                self._output.update(data, raw=True)
            else:
                self._output = display(data, raw=True, display_id=True)
        return False

    def close(self) -> None:
        super().close()
        if self._output:
            self._output.update({}, raw=True)
            self._output = None
