"""`make test-hosts`: all widgets draw, and answer through the kernel, in other hosts than JupyterLab."""

import pytest
from playwright.sync_api import expect

from tests.browser import cells, lab
from tests.browser.test_concepts import assert_bars, button, choose, settled
from tests.browser.test_quiz import answer

pytestmark = pytest.mark.hosts
IMPORT = "from tests.browser.cells import audit_widget, concept_widget, quiz_widget, revel_widget"
ALL = f"{IMPORT}\ndisplay(concept_widget(), revel_widget(), audit_widget(), quiz_widget())"
MARIMO = f"""
import marimo
app = marimo.App()

@app.cell
def _():
    import marimo as mo
    {IMPORT}
    concepts = mo.ui.anywidget(concept_widget())
    compared = mo.ui.anywidget(revel_widget())
    audited = mo.ui.anywidget(audit_widget())
    quiz = mo.ui.anywidget(quiz_widget())
    mo.vstack([concepts, compared, audited, quiz])
"""


def all_respond(page):
    widgets = page.locator(".icswidget")
    expect(page.locator(".icswidget-quiz")).to_be_visible(timeout=lab.PATIENCE)
    expect(widgets).to_have_count(4)
    concepts, compared, audited, quiz = widgets.all()
    concepts.locator("[data-example='3']").click()
    choose(concepts, "Class", "2")
    settled(concepts)
    assert_bars(concepts, cells.concept_widget(target=2).result.local.ics[3].tolist())
    button(compared, "What if").click()
    compared.get_by_label("Feature 4").click()
    expect(compared.locator(".ics-whatif tbody tr")).to_have_count(3)
    button(audited, "Mistakes").click()
    audited.locator(".ics-pictures button").first.click()
    expect(audited.locator(".ics-row .ics-score").first).to_be_visible()
    button(quiz, "Start").click()
    answer(quiz, True, False)
    expect(quiz).to_contain_text("Question 2 of 4")
    expect(page.locator(".ics-link")).to_have_count(0)


def test_notebook_7(browser, tmp_path):
    with lab.notebook(browser, tmp_path, "notebook") as notebook:
        notebook.run(ALL)
        all_respond(notebook.page)


@pytest.mark.parametrize(
    "command",
    [
        ["voila", "test.ipynb", "--no-browser", "--port={port}", "--Voila.ip=127.0.0.1"],
        ["marimo", "run", "app.py", "--headless", "--host=127.0.0.1", "--port={port}", "--no-token"],
    ],
    ids=lambda command: command[0],
)
def test_served_as_an_app(browser, tmp_path, command):
    lab.write_notebook(tmp_path / "test.ipynb", ALL)
    (tmp_path / "app.py").write_text(MARIMO)
    with lab.serve(tmp_path, *command) as url:
        page = lab.new_page(browser)
        page.goto(url, timeout=lab.PATIENCE)
        all_respond(page)
        page.context.close()
