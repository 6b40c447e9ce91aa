"""A real Jupyter server on loopback, with private folders, driven by Playwright."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[2]
PATIENCE = 120_000
_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_SETTINGS = {
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}
expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=found, args=_FLAGS)
        yield browser
        browser.close()


def new_page(browser, **options):
    """A page whose `errors` collects console errors and uncaught exceptions."""
    page = browser.new_context(**{"viewport": {"width": 1300, "height": 1500}, **options}).new_page()
    page.errors = []
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    return page


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serve(folder, *command):
    """Run `python -m command`, where {port} stands for a free port, and yield its address."""
    for name, settings in _SETTINGS.items():
        path = folder / "config/lab/user-settings" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
    port = free_port()
    private = {
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_RUNTIME_DIR": "run",
        "IPYTHONDIR": "ipython",
        "XDG_CONFIG_HOME": "xdg",
    }
    env = {
        **os.environ,
        **{name: str(folder / part) for name, part in private.items()},
        "PYTHONPATH": str(ROOT),
        "MARIMO_SKIP_UPDATE_CHECK": "1",
    }
    url = f"http://127.0.0.1:{port}"
    with open(folder / "server.log", "w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", *(part.format(port=port) for part in command)],
            cwd=folder,
            env=env,
            stdout=log,
            stderr=log,
        )
    try:
        for _ in range(600):
            try:
                socket.create_connection(("127.0.0.1", port)).close()
                break
            except OSError:
                assert server.poll() is None, (folder / "server.log").read_text()
                time.sleep(0.1)
        yield url
    finally:
        server.terminate()
        server.wait(30)


def write_notebook(path, *cells):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=kernel), path)


class Notebook:
    def __init__(self, page):
        self.page = page
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'",
            timeout=PATIENCE,
        )

    def python(self, code, expression="None"):
        """Run code out of sight, and return the value of an expression."""
        reply = self.page.evaluate(
            """async ([code, value]) => {
                const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
                return (await kernel.requestExecute({code, user_expressions: {value}}).done).content;
            }""",
            [code, f"__import__('json').dumps({expression}).encode().hex()"],
        )
        outcome = reply if reply["status"] != "ok" else reply["user_expressions"]["value"]
        assert outcome["status"] == "ok", "\n".join(outcome.get("traceback", []))
        return json.loads(bytes.fromhex(outcome["data"]["text/plain"].strip("'")))

    def value(self, expression):
        return self.python("", expression)

    def becomes(self, expression, expected):
        """For a trait set in the view: ipywidgets may hold its message back, and a question can overtake it."""
        deadline = time.monotonic() + 30
        while (found := self.value(expression)) != expected and time.monotonic() < deadline:
            self.page.wait_for_timeout(50)
        assert found == expected, f"{expression} is {found!r}, not {expected!r}"

    def run(self, code):
        """Run code as the notebook's one cell, and return its widgets."""
        failure = self.page.evaluate(
            """async (code) => {
                const notebook = jupyterapp.shell.currentWidget.content;
                notebook.activeCellIndex = 0;
                notebook.activeCell.model.sharedModel.setSource(code);
                await jupyterapp.commands.execute("notebook:run-cell");
                return notebook.activeCell.model.toJSON().outputs.find((output) => output.output_type === "error");
            }""",
            code,
        )
        assert not failure, "\n".join(failure["traceback"])
        widgets = self.page.locator(".icswidget")
        widgets.first.wait_for(timeout=PATIENCE)
        return widgets

    def start(self, code):
        """As `run`, without waiting for the cell to finish."""
        self.page.evaluate(
            """(code) => {
                const notebook = jupyterapp.shell.currentWidget.content;
                notebook.activeCellIndex = 0;
                notebook.activeCell.model.sharedModel.setSource(code);
                jupyterapp.commands.execute("notebook:run-cell");
            }""",
            code,
        )
        return self.page.locator(".icswidget")

    def command(self, name, **args):
        self.page.evaluate("([name, args]) => jupyterapp.commands.execute(name, args).then(() => {})", [name, args])

    def theme(self, dark):
        self.command("apputils:change-theme", theme="JupyterLab Dark" if dark else "JupyterLab Light")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-light", str(not dark).lower())
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
        expect(self.page.locator(".icswidget.dark")).to_have_count(self.page.locator(".icswidget").count() * dark)


@contextmanager
def served_notebook(folder, application, *cells):
    """Yields the address of a notebook with these cells."""
    token, lab = secrets.token_hex(16), application == "jupyterlab"
    write_notebook(folder / "test.ipynb", *cells)
    flags = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port={port}", f"--IdentityProvider.token={token}"),
        f"--{'LabApp' if lab else 'JupyterNotebookApp'}.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
    ]
    with serve(folder, application, *flags) as url:
        yield f"{url}/{'lab/tree' if lab else 'notebooks'}/test.ipynb?token={token}"


@contextmanager
def notebook(browser, folder, application="jupyterlab", **page_options):
    with served_notebook(folder, application, "", "") as url:
        page = new_page(browser, **page_options)
        page.goto(url)
        opened = Notebook(page)
        if application == "jupyterlab":
            opened.command("application:toggle-left-area")
        yield opened
        page.context.close()


def serious_violations(page, scope=".icswidget"):
    page.evaluate(f"() => {{ {(ROOT / 'js/node_modules/axe-core/axe.min.js').read_text()} }}")
    found = page.evaluate("(scope) => axe.run(scope)", scope)["violations"]
    return [
        (item["id"], [node["html"][:120] + node["failureSummary"] for node in item["nodes"][:3]])
        for item in found
        if item["impact"] in ("serious", "critical")
    ]
