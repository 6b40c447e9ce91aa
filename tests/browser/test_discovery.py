import re

import pandas as pd
from playwright.sync_api import expect

from tests.browser import lab
from tests.browser.test_concepts import add, assert_bars, assert_names, button, row, settled


def outlined(scope):
    """Which cells the first outline holds."""
    return [cell == "1" for cell in scope.locator(".ics-outline").first.get_attribute("data-cells")]


def exported(notebook, widget, label):
    widget.get_by_text("Export", exact=True).click()
    with notebook.page.expect_download() as download:
        button(widget, label).click()
    return download.value


def test_discover_name_keep_and_export(notebook, tmp_path):
    widget = notebook.run("w = marks.widget(); w").last
    rows = widget.locator("[data-row]")
    first, second, third, last = notebook.value("list(w.found)")
    assert_names(widget, [*[re.compile(" region$")] * 4, "colour", "fine texture", "overall shape", "the border"])
    assert_bars(widget, notebook.value("w.result.summary.effect.tolist()"))
    expect(rows.first).to_contain_text(first)
    best = int(rows.first.locator("[data-best]").first.get_attribute("data-best"))
    red = notebook.value(f"marks.pictures(40)[1][0, {best}, ::4, ::4].ravel().tolist()")
    assert outlined(rows.first) == outlined(widget.locator(".ics-chosen")) == red
    assert lab.serious_violations(notebook.page) == []

    widget.get_by_label(f"A name for {first}").fill("red")
    notebook.page.keyboard.press("Enter")
    button(widget, "Keep red").click()
    expect(button(widget, "Keep red")).to_have_attribute("aria-pressed", "true")
    rows.filter(has_text=last).locator(".ics-label").click()
    button(widget, f"Drop {last}").click()
    expect(rows).to_have_count(7)
    rows.filter(has_text=second).locator(".ics-label").click()
    widget.get_by_label(f"A name for {second}").fill("the rest")
    button(widget, "Merge", exact=True).click()
    button(widget, f"Merge with {third}").click()
    expect(rows).to_have_count(6)
    expect(row(widget, "the rest")).to_have_attribute("aria-pressed", "true")
    expect(button(widget, "Undo")).to_be_in_viewport()
    add(widget, "Find concepts")
    widget.get_by_label("Concepts to find").fill("4")
    button(widget, "Find again").click()
    expect(rows).to_have_count(8)
    settled(widget)
    assert notebook.value("list(w.kept)") == ["red"]

    table = pd.read_csv(exported(notebook, widget, "Numbers (CSV)").path()).set_index(["example", "concept"])
    assert table.effect_verdict["all", "red"] == "raises"
    exported(notebook, widget, "Interactive page (HTML)").save_as(tmp_path / "page.html")
    offline = notebook.page.context.new_page()
    offline.goto((tmp_path / "page.html").as_uri())
    expect(offline.locator(".ics-best .ics-outline")).to_have_count(12)
    expect(button(offline, "Keep red")).to_have_count(0)
    row(offline.locator(".icswidget"), "red").locator(f"[data-best='{best}']").click()
    expect(offline.locator(f"[data-example='{best}']")).to_have_attribute("aria-pressed", "true")
    assert outlined(offline.locator(".ics-chosen")) == red
    offline.close()


def test_concepts_are_drawn_while_the_cell_is_still_checking_them(notebook, tmp_path):
    widget = notebook.start(f"w = marks.widget(marks.waiting_for({str(tmp_path / 'go')!r})); w")
    expect(widget.get_by_text("Their checks are filling in")).to_be_visible()
    expect(widget.locator(".ics-best .ics-outline")).to_have_count(12)
    expect(widget.locator(".ics-score")).to_have_count(0)
    (tmp_path / "go").touch()
    expect(button(widget, "Add a concept")).to_be_visible()
    expect(widget).to_have_count(1)
    expect(widget.locator(".ics-verdict").first).to_have_text("relied on")


def test_a_phrase_is_typed_and_a_picture_is_unticked(notebook):
    notebook.python("encoder = marks.colour_encoder(); encoder.start()")
    widget = notebook.run("w = marks.widget(negatives=marks.pool()); w").last
    add(widget, "New phrase")
    widget.get_by_label("Phrase").fill("red")
    button(widget, "Find pictures").click()
    expect(widget.get_by_role("alert")).to_contain_text("The pool lacks 'red'")
    widget.get_by_label("Phrase").fill("blue")
    button(widget, "Find pictures").click()
    ticks = widget.get_by_label(re.compile("^Use picture"))
    expect(ticks).to_have_count(12)
    ticks.first.uncheck()
    button(widget, "Add concept").click()
    expect(row(widget, "blue")).to_have_attribute("aria-pressed", "true")
    assert "chose 11 of 32" in notebook.value("' '.join(w.result.notes)")
    button(widget, "Suggest names").click()
    widget.locator("[data-row='0'] .ics-label").click()
    expect(widget.get_by_text("A model suggests")).to_be_visible()
    notebook.python("encoder.stop()")


def test_words_are_highlighted_and_groups_show_their_columns(notebook):
    widgets = notebook.run(
        "texts = ics.explore(marks.Reader(), marks.texts(40), n=3, target=0, preprocess=marks.ids_of)\n"
        "display(texts, ics.explore(*marks.rows(), n=3, target=0))"
    )
    expect(widgets).to_have_count(2)
    expect(widgets.nth(0).locator(".ics-strip mark")).to_have_text([re.compile("^(good|fine)$")] * 12)
    expect(widgets.nth(0).locator(".ics-chosen mark").first).to_have_text(re.compile("^ ?(good|fine) ?$"))
    expect(widgets.nth(1).locator("[data-row] .ics-name").first).to_contain_text("debt is over")
    expect(widgets.nth(1).locator(".ics-chosen dt").first).to_have_text("debt")
