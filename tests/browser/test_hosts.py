"""`make test-hosts`: both widgets draw, and answer through the kernel, in other hosts than JupyterLab."""

import pytest
from playwright.sync_api import expect

from tests.browser import cells, lab
from tests.browser.test_concepts import assert_bars, choose, settled

pytestmark = pytest.mark.hosts
IMPORT = "from tests.browser.cells import concept_widget, revel_widget"
BOTH = f"{IMPORT}\ndisplay(concept_widget(), revel_widget())"
MARIMO = f"""
import marimo
app = marimo.App()

@app.cell
def _():
    import marimo as mo
    {IMPORT}
    concepts = mo.ui.anywidget(concept_widget())
    compared = mo.ui.anywidget(revel_widget())
    mo.vstack([concepts, compared])
"""


def both_respond(page):
    widgets = page.locator(".icswidget")
    expect(widgets).to_have_count(2, timeout=lab.PATIENCE)
    concepts, compared = widgets.all()
    concepts.locator("[data-example='3']").click()
    choose(concepts, "Class", "2")
    settled(concepts)
    assert_bars(concepts, cells.concept_widget(target=2).result.local.ics[3].tolist())
    compared.get_by_label("Feature 4").click()
    expect(compared.locator(".ics-whatif tbody tr")).to_have_count(3)
    expect(page.locator(".ics-link")).to_have_count(0)


def test_notebook_7(browser, tmp_path):
    with lab.notebook(browser, tmp_path, "notebook") as notebook:
        notebook.run(BOTH)
        both_respond(notebook.page)


@pytest.mark.parametrize(
    "command",
    [
        ["voila", "test.ipynb", "--no-browser", "--port={port}", "--Voila.ip=127.0.0.1"],
        ["marimo", "run", "app.py", "--headless", "--host=127.0.0.1", "--port={port}", "--no-token"],
    ],
    ids=lambda command: command[0],
)
def test_served_as_an_app(browser, tmp_path, command):
    lab.write_notebook(tmp_path / "test.ipynb", BOTH)
    (tmp_path / "app.py").write_text(MARIMO)
    with lab.serve(tmp_path, *command) as url:
        page = lab.new_page(browser)
        page.goto(url, timeout=lab.PATIENCE)
        both_respond(page)
        page.context.close()
