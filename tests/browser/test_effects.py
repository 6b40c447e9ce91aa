import re

from playwright.sync_api import expect

from tests.browser import lab
from tests.browser.test_concepts import add, assert_bars, assert_names, button, row


def test_edits_of_pictures_are_added_shown_before_and_after_and_exported(notebook):
    widget, page = notebook.run("w = concept_widget(); w"), notebook.page
    expect(button(widget, "ICS", exact=True)).to_have_attribute("aria-pressed", "true")
    add(widget, "New edit")
    button(widget, "colour (turn grey)").click()
    expect(button(widget, "Effect", exact=True)).to_have_attribute("aria-pressed", "true")
    expect(widget.locator(".ics-after img")).to_have_attribute("alt", "Example 0. Without it")
    add(widget, "New edit")
    widget.locator(".ics-boxes").scroll_into_view_if_needed()
    box = widget.locator(".ics-boxes").bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 2)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 0.75 * box["height"])
    page.mouse.up()
    button(widget, "Measure", exact=True).click()
    assert_names(widget, ["red", "green", "colour", "the box"])
    notebook.python(
        "x = kit.to_tensor(kit.pictures(1, 100, 0, (16, 12))[0])\n"
        "import numpy; from tests.discovery import marks\n"
        "box = numpy.zeros(x.shape[1:], bool); box[:6, :4] = True; y = marks.covered(x, box)"
    )
    by_hand = notebook.value("[model()(z[None]).softmax(1)[0, 0].item() for z in (x, y)]")
    expect(widget.locator(".ics-headline b:last-child")).to_have_text([f"{p:.2f}" for p in by_hand])
    assert_bars(widget, notebook.value("w.result.local.effect[0].tolist()"))
    assert lab.serious_violations(page, ".icswidget") == []
    button(widget, "All 30 examples", exact=True).click()
    button(widget, "Concept detail").click()
    expect(widget.locator(".ics-detail")).to_contain_text(notebook.value("w.result.summary.reading['the box']"))
    assert_bars(widget, notebook.value("w.result.summary.effect.tolist()"))
    expect(widget.locator(".ics-rough")).to_have_count(2)
    button(widget, "ICS", exact=True).click()
    row(widget, "the box").locator(".ics-label").click()
    expect(widget.locator(".ics-gist")).to_contain_text("it is only an edit")
    row(widget, "colour").locator(".ics-label").click()
    notebook.becomes("front.memory_of(w).get('concept')", "colour")
    offline = page.context.new_page()
    offline.goto(
        notebook.value("w.save_html('edits.html') or __import__('pathlib').Path('edits.html').resolve().as_uri()")
    )
    expect(button(offline, "ICS", exact=True)).to_have_attribute("aria-pressed", "true")
    offline.locator("[data-example='3']").click()
    expect(offline.locator(".ics-after img")).to_have_attribute("alt", "Example 3. Without it")
    offline.close()


def test_a_word_is_replaced_and_a_column_is_set(notebook):
    widgets = notebook.run("display(text_widgets()[0], table_widgets()[0])")
    for widget, fields, after in (
        (widgets.nth(0), {"Word": "good", "Replacement": "bad"}, "a very bad film"),
        (widgets.nth(1), {"Value": "2.5"}, "→ 2.5"),
    ):
        add(widget, "New edit")
        for label, text in fields.items():
            widget.get_by_role("form").get_by_label(re.compile(f"^{label}")).fill(text)
        button(widget, "Measure", exact=True).click()
        expect(widget.locator(".ics-after")).to_contain_text(after)
    expect(widgets.first.locator(".ics-chosen mark")).to_have_text(["good", "bad"])
