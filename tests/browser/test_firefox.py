"""`make test-hosts`: every widget works in Firefox, both in JupyterLab and as a page opened from its file."""

import pytest
from PIL import Image

import icswidget as ics
from tests.browser import cells, lab
from tests.browser.firefox import firefox, soon
from tests.browser.test_hosts import ALL
from tests.quiz import people

pytestmark = pytest.mark.hosts
# Each bar's two ends, read off in pixels against the ticks of the axis.
BARS = """
const ticks = [...document.querySelectorAll(".icswidget-concepts .ics-scale [data-tick]")].map(
  (tick) => [Number(tick.dataset.tick), tick.querySelector("text").getBoundingClientRect()]);
const [[v0, x0], [v1, x1]] = [ticks[0], ticks.at(-1)].map(([value, box]) => [value, (box.left + box.right) / 2]);
const rows = [...document.querySelectorAll(".icswidget-concepts [data-row]")];
return rows.sort((a, b) => a.dataset.row - b.dataset.row).map((row) => {
  const { left, right } = row.querySelector(".ics-own").getBoundingClientRect();
  return [left, right].reduce((sum, x) => sum + v0 + ((x - x0) * (v1 - v0)) / (x1 - x0), 0);
}).concat(v1 - v0);
"""


@pytest.fixture(scope="module")
def fox(tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("firefox")) as opened:
        yield opened


def use_concepts(fox, live):
    fox.click(".icswidget-concepts [data-example='3']")
    fox.click(".icswidget-concepts [data-row]", "red")
    fox.one(".icswidget-concepts canvas.ics-heat")
    if live:
        fox.click(".icswidget-concepts select[aria-label=Class] option[value='2']")
        fox.one(".icswidget-concepts .ics-headline", "eel")
    *bars, span = fox.script(BARS)
    expected = cells.concept_widget(target=2 if live else 0).result.local.ics[3].tolist()
    assert bars == pytest.approx(expected, abs=0.01 * span)
    fox.click(".icswidget-concepts summary", "Export")
    assert Image.open(fox.download(".icswidget-concepts .ics-export button", "PNG")).width == 1720


def use_revel(fox, live):
    assert fox.one(".icswidget-revel .ics-polygon").rect["width"] > 50
    fox.one(".icswidget-revel [data-heat]")
    if live:
        fox.click(".icswidget-revel button", "What if")
        fox.click(".icswidget-revel [aria-label='Feature 4']")
        fox.one(".icswidget-revel .ics-whatif tbody tr")
    fox.click(".icswidget-revel summary", "Export")
    assert "prescriptivity" in fox.download(".icswidget-revel .ics-export button", "CSV").read_text()


def use_audit(fox, live):
    fox.click(".icswidget-audit .ics-tabs button", "Mistakes")
    fox.click(".icswidget-audit .ics-pictures button")
    fox.one(".icswidget-audit .ics-example")
    assert fox.one(".icswidget-audit .ics-row .ics-score").rect["width"] > 0
    fox.click(".icswidget-audit button", "Back to the audit")


def use_quiz(fox, live):
    predicted = (people.result().examples.predicted == 0)[people.order_of(cells.quiz_widget(), people.result())]
    fox.click(".icswidget-quiz button", "Start")
    for number, yes in enumerate(predicted, 1):
        fox.one(".icswidget-quiz h2", f"Question {number} of 4")
        fox.click(".icswidget-quiz fieldset:nth-of-type(1) label", "Yes")
        fox.click(".icswidget-quiz fieldset:nth-of-type(2) label", "Yes" if yes != (number == 4) else "No")
        fox.click(".icswidget-quiz button:enabled", "Next")
    file = fox.download(".icswidget-quiz button.ics-primary", "Save answers")
    assert ics.score_quiz(file).summary.accuracy.tolist() == [0.75]


USES = {"concept": use_concepts, "revel": use_revel, "audit": use_audit, "quiz": use_quiz}


def test_in_jupyterlab(fox, tmp_path):
    with lab.served_notebook(tmp_path, "jupyterlab", ALL) as url:
        fox.driver.navigate(url)
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        soon(lambda: fox.script(f"return {kernel}?.status === 'idle'"), "the kernel")
        fox.script("jupyterapp.commands.execute('notebook:run-all-cells')")
        fox.one(".icswidget-quiz")
        for use in USES.values():
            use(fox, live=True)
        assert fox.all(".ics-link, .ics-error") == []
        fox.script("return jupyterapp.commands.execute('docmanager:save').then(() => {})")  # or it asks before leaving
        fox.driver.navigate("about:blank")


@pytest.mark.parametrize("name", USES)
def test_an_exported_page(fox, name, tmp_path):
    getattr(cells, f"{name}_widget")().save_html(tmp_path / "page.html")
    fox.driver.navigate((tmp_path / "page.html").as_uri())
    USES[name](fox, live=False)
    narrow = "document.body.style.width = '480px'; return document.body.scrollWidth - document.body.clientWidth"
    assert fox.script(narrow) == 0
