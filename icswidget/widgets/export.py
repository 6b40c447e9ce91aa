"""A widget as one HTML file, with the same script and styles that draw it in a notebook."""

import json
from collections.abc import Mapping
from functools import cache
from html import escape
from importlib.resources import files
from typing import Any

from icswidget.storage.files import PathLike, replacing
from icswidget.widgets.protocol import PageData, State
from icswidget.widgets.wire import plain

_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"


@cache
def _asset(name: str) -> str:
    return files("icswidget.widgets").joinpath("static", name).read_text(encoding="utf-8")


def bundle(state: Mapping[str, Any]) -> tuple[str, str]:
    """Read the script and the styles that draw this kind of state."""
    return _asset(f"{state['kind']}.js"), _asset(f"{state['kind']}.css")


def keyed(state: State, answers: Mapping[str, Any]) -> dict[str, Any]:
    """File answers, given by "op/of", as an exported page looks them up for this state."""
    return {f"{state['key']}/{request}": answer for request, answer in answers.items()}


def write_page(path: PathLike, title: str, content: PageData) -> None:
    html = as_html(title, content)
    with replacing(path) as file:
        file.write(html.encode(errors="replace"))


def as_html(title: str, content: PageData) -> str:
    """Write a widget as one page that needs no kernel and no network."""
    # With no "<" left in it, no name can end the script element.
    data = json.dumps(plain(content), allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
    script, styles = bundle(content["states"][0])
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(title)}</title>
<style>
@media screen {{ :root {{ color-scheme: light dark; }} }}
body {{ max-width: 1100px; margin: 0 auto; padding: 12px; font-family: system-ui, sans-serif; }}
h1 {{ font-size: 18px; }}
{styles}
</style>
</head>
<body>
<main><h1>{escape(title)}</h1><div id="icswidget-page"></div></main>
<script type="application/json" id="icswidget-snapshot">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"""
