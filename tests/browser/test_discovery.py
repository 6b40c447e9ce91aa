import re

import pandas as pd
from playwright.sync_api import expect

from tests.browser import lab
from tests.browser.test_concepts import assert_bars, button

CLEAR = (
    "(canvas) => [...canvas.getContext('2d').getImageData(0, 0, 4, 4).data].filter((_, i) => i % 4 == 3).map((a) => !a)"
)


def exported(notebook, widget, label):
    widget.get_by_text("Export", exact=True).click()
    with notebook.page.expect_download() as download:
        button(widget, label).click()
    return download.value


def test_discover_name_keep_and_export(notebook, tmp_path):
    widget = notebook.run("w = marks.widget(); w").last
    names = widget.locator(".ics-row .ics-name")
    first, second, third, last = notebook.value("list(w.found)")
    expect(names).to_have_text([first, second, third, last, "colour", "fine texture", "overall shape", "the border"])
    assert_bars(widget, notebook.value("w.result.summary.effect.tolist()"))
    best = notebook.value("int(w.found.strength.iloc[:, 0].idxmax())")
    red = notebook.value(f"marks.pictures(40)[1][0, {best}, ::4, ::4].ravel().tolist()")
    assert widget.locator(".ics-best canvas").first.evaluate(CLEAR) == red
    assert lab.serious_violations(notebook.page) == []

    widget.get_by_label(f"A name for {first}").fill("red")
    notebook.page.keyboard.press("Enter")
    button(widget, "Keep red").click()
    expect(button(widget, "Keep red")).to_have_attribute("aria-pressed", "true")
    button(widget, f"Drop {last}").click()
    expect(names).to_have_count(7)
    for name in (second, third):
        widget.get_by_label(f"Merge {name}").check()
    button(widget, "Merge these 2").click()
    expect(names).to_have_count(6)
    widget.get_by_label("Concepts to find").fill("3")
    button(widget, "Find again").click()
    expect(names).to_have_count(8)
    expect(button(widget, "Find again")).to_be_enabled()
    assert notebook.value("list(w.kept)") == ["red"]

    table = pd.read_csv(exported(notebook, widget, "Numbers (CSV)").path()).set_index(["example", "concept"])
    assert table.effect_verdict["all", "red"] == "raises"
    exported(notebook, widget, "Interactive page (HTML)").save_as(tmp_path / "page.html")
    offline = notebook.page.context.new_page()
    offline.goto((tmp_path / "page.html").as_uri())
    expect(offline.locator(".ics-best canvas")).to_have_count(20)
    expect(button(offline, "Keep red")).to_have_count(0)
    button(offline, f"Show red in example {best}", exact=True).click()
    assert offline.locator(".ics-example canvas").evaluate(CLEAR) == red
    offline.close()


def test_concepts_are_drawn_while_the_cell_is_still_checking_them(notebook, tmp_path):
    widget = notebook.start(f"w = marks.widget(marks.waiting_for({str(tmp_path / 'go')!r})); w")
    expect(widget.get_by_text("Their checks are filling in")).to_be_visible()
    expect(widget.locator(".ics-best canvas")).to_have_count(20)
    expect(widget.locator(".ics-score")).to_have_count(0)
    (tmp_path / "go").touch()
    expect(button(widget, "Find again")).to_be_visible()
    expect(widget).to_have_count(1)
    expect(widget.locator(".ics-verdict").first).to_have_text("relied on")


def test_a_phrase_is_typed_and_a_picture_is_unticked(notebook):
    notebook.python("encoder = marks.colour_encoder(); encoder.start()")
    widget = notebook.run("w = marks.widget(negatives=marks.pool()); w").last
    button(widget, "New phrase").click()
    widget.get_by_label("Phrase").fill("red")
    button(widget, "Find pictures").click()
    expect(widget.get_by_role("alert")).to_contain_text("The pool lacks 'red'")
    widget.get_by_label("Phrase").fill("blue")
    button(widget, "Find pictures").click()
    ticks = widget.get_by_label(re.compile("^Use picture"))
    expect(ticks).to_have_count(12)
    ticks.first.uncheck()
    button(widget, "Add concept").click()
    expect(widget.locator(".ics-row .ics-name").last).to_have_text("blue")
    assert "chose 11 of 32" in notebook.value("' '.join(w.result.notes)")
    button(widget, "Suggest names").click()
    expect(widget.get_by_text("A model suggests")).to_have_count(4)
    notebook.python("encoder.stop()")


def test_words_are_highlighted_and_groups_show_their_columns(notebook):
    widgets = notebook.run(
        "texts = ics.explore(marks.Reader(), marks.texts(40), n=3, target=0, preprocess=marks.ids_of)\n"
        "display(texts, ics.explore(*marks.rows(), n=3, target=0))"
    )
    expect(widgets).to_have_count(2)
    expect(widgets.nth(0).locator(".ics-best").first.locator("mark")).to_have_text([re.compile("^(good|fine)$")] * 3)
    expect(widgets.nth(1).locator(".ics-best").first.locator("button")).to_contain_text(["debt = "] * 3)
