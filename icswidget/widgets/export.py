"""A widget as one HTML file that needs no kernel and no network."""

import json
from collections.abc import Mapping
from functools import cache
from html import escape
from importlib.resources import files
from typing import Any

from icswidget.widgets.protocol import PageData
from icswidget.widgets.wire import plain

_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"


@cache
def _asset(name: str) -> str:
    return files("icswidget.widgets").joinpath("static", name).read_text(encoding="utf-8")


def bundle(state: Mapping[str, Any]) -> tuple[str, str]:
    """The script and the styles that draw this kind of state."""
    return _asset(f"{state['kind']}.js"), _asset(f"{state['kind']}.css")


def page(title: str, content: PageData) -> str:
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
