from xml.etree import ElementTree

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests import kit
from tests.browser import cells, lab
from tests.browser.test_concepts import assert_bars, assert_names, button, choose, row, settled
from tests.browser.test_revel import vertices


def export(widget, label):
    widget.get_by_text("Export", exact=True).click()
    with widget.page.expect_download() as download:
        button(widget, label).click()
    return download.value.path()


def offline(browser, path, **options):
    page = lab.new_page(browser, offline=True, **options)
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "data:", "blob:")) or page.errors.append(request.url),
    )
    page.goto(path.as_uri())
    return page.locator(".icswidget")


def test_an_exported_concept_page_works_offline(browser, tmp_path):
    live = cells.concept_widget()
    first = live.result
    live.target = 1
    live.save_html(tmp_path / "page.html")
    widget = offline(browser, tmp_path / "page.html", viewport={"width": 480, "height": 900})
    button(widget, "Next page").click()
    widget.locator("[data-example='20']").click()
    assert_bars(widget, live.result.local.ics[20].tolist())
    row(widget, "red").click()
    expect(widget.locator("canvas")).to_be_visible()
    choose(widget, "Class", "0")
    assert_bars(widget, first.local.ics[20].tolist())
    expect(widget.locator("option", has_text="eel")).to_be_disabled()
    for panel, content in (("Concept detail", "Stability"), ("Layers", "★"), ("Add a concept", "Needs a running")):
        button(widget, panel).click()
        expect(widget).to_contain_text(content)
        assert widget.page.evaluate("document.documentElement.scrollWidth") <= 480
    assert Image.open(export(widget, "PNG")).width == 1720
    assert widget.page.errors == []


def test_the_export_menu_of_the_revel_widget(notebook, browser, tmp_path):
    live = notebook.run("w = revel_widget(2); w")
    assert len(export(live, "CSV").read_text().splitlines()) == 1 + 2 * 2 * (2 * 5 + 9)
    assert "Prescriptivity" in "".join(ElementTree.parse(export(live, "SVG")).getroot().itertext())
    (tmp_path / "page.html").write_bytes(export(live, "HTML").read_bytes())
    widget = offline(browser, tmp_path / "page.html")
    widget.locator("[data-example='1']").click()
    expect(widget).to_contain_text("for the example “1”")
    assert vertices(widget, "LIME")[3] == pytest.approx(
        notebook.value("w.result.scores.query('example == 1 and method == \"LIME\"').conciseness.mean()"), abs=1e-4
    )
    choose(widget, "Class", "2")
    expect(widget.locator("[data-heat]")).to_have_count(18)
    button(widget, "Settings").click()
    expect(widget.get_by_label("Features", exact=True)).to_be_disabled()
    button(widget, "What if").click()
    expect(widget).to_contain_text("Needs a running kernel")
    assert widget.page.errors == []


def test_hostile_names_stay_text_everywhere(notebook, browser, tmp_path):
    files = [tmp_path / f"{name}.png" for name in cells.HOSTILE]  # the first name's slash makes a folder
    for file, picture in zip(files, kit.pictures(3, 5, 0), strict=True):
        file.parent.mkdir(exist_ok=True)
        picture.save(file)
    options = f"examples={str(tmp_path)!r}, class_names=HOSTILE"
    widgets = notebook.run(
        f"w = concept_widget(names=HOSTILE, {options}); display(w, revel_widget({options}), w.result)"
    )
    expect(widgets).to_have_count(2)
    for i, live in enumerate(widgets.all()):
        (tmp_path / f"{i}.html").write_bytes(export(live, "HTML").read_bytes())
        for widget in (live, offline(browser, tmp_path / f"{i}.html")):
            widget.locator("[data-example='1']").click()
            expect(widget).to_contain_text(f"{cells.HOSTILE[0]}.png")
            assert set(cells.HOSTILE) <= set(widget.locator("option").all_inner_texts())
            assert widget.page.evaluate(
                "[window.hurt, document.querySelectorAll('img[src=x], mjx-container').length]"
            ) == [None, 0]
        table = export(live, "CSV").read_text()
        assert ",'=1+1" in table
        assert ",=1+1" not in table
    assert_names(widgets.first, cells.HOSTILE)
    chart = ElementTree.parse(export(widgets.first, "SVG")).getroot()
    assert {"=1+1", "$x$"} <= set(chart.itertext())
    assert not [element for element in chart.iter() if element.tag.endswith(("img", "script"))]


def test_two_widgets_are_independent_and_two_views_of_one_agree(notebook):
    widgets = notebook.run("a, b = concept_widget(), concept_widget(); display(a, b, a)")
    expect(widgets).to_have_count(3)
    widgets.nth(2).locator("[data-example='3']").click()
    choose(widgets.nth(2), "Class", "1")
    settled(widgets.nth(2))
    expect(widgets.nth(0).get_by_label("Class")).to_have_value("1")
    notebook.becomes("[a.example, a.target, b.example, b.target]", [3, 1, 0, 0])
    assert_bars(widgets.nth(0), notebook.value("a.result.local.ics[3].tolist()"))
    assert_bars(widgets.nth(1), notebook.value("b.result.local.ics[0].tolist()"))


def test_closing_a_busy_widget_frees_its_model(notebook):
    widget = notebook.run(
        "import gc, weakref\n"
        "net = model(); held = weakref.ref(net.net.net.fc.weight.untyped_storage())\n"
        "w = concept_widget(net=net); del net; pace['delay'] = 0.2; w"
    )
    choose(widget, "Layer", "net.net.stem")
    expect(widget.locator("progress")).to_be_visible()
    assert notebook.python("gc.collect()", "held() is not None")
    assert notebook.python("w.close(); gc.collect()", "held() is None")
    expect(widget).to_have_count(0)


def test_a_widget_whose_kernel_has_gone_says_so_and_keeps_what_it_shows(notebook):
    widget = notebook.run("w = concept_widget(); w")
    expected = notebook.value("w.result.local.ics[5].tolist()")
    notebook.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    notebook.python("import icswidget as ics\nfrom tests.browser.cells import *")
    expect(widget).to_contain_text("The kernel has gone")
    expect(widget.get_by_label("Class")).to_be_disabled()
    widget.locator("[data-example='5']").click()
    assert_bars(widget, expected)
