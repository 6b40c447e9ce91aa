"""Small things that decide whether a widget is pleasant to use: focus, undo, reloads and double clicks."""

import re
from xml.etree import ElementTree

from playwright.sync_api import expect

from tests import kit
from tests.browser import lab
from tests.browser.test_concepts import add, assert_names, button, choose, row, settled, shown, upload
from tests.browser.test_sharing import export


def has_focus(widget):
    return widget.evaluate("(root) => root.contains(document.activeElement) && !document.activeElement.disabled")


def test_a_reload_keeps_the_view_and_leaves_no_broken_progress_bar(notebook):
    # JupyterLab gives up on restoring as many widgets as the earlier tests have left open.
    notebook.python("import ipywidgets; ipywidgets.Widget.close_all(); ponds.compared.cache_clear()")
    widget = notebook.run("read_slowly('Waiting'); w = concept_widget(); w")
    choose(widget, "Sort by", "unusual")
    expect(widget.locator(".ics-strip small").nth(2)).to_have_text("rank 3")
    row(widget, "green").click()
    button(widget, "TCAV").click()
    button(widget, "Concept detail").click()
    order = shown(widget)
    notebook.becomes("front.memory_of(w).get('panel')", "Concept detail")
    notebook.command("docmanager:save")
    notebook.page.reload()
    lab.Notebook(notebook.page)
    expect(row(widget, "green")).to_have_attribute("aria-pressed", "true", timeout=lab.PATIENCE)
    expect(button(widget, "TCAV")).to_have_attribute("aria-pressed", "true")
    assert shown(widget) == order
    expect(notebook.page.locator(".jp-OutputArea").first).not_to_contain_text(re.compile("Error displaying|Waiting"))
    notebook.page.errors.clear()  # JupyterLab's own, about the requests that the reload cut off


def test_a_progress_bar_shows_while_the_cell_runs(notebook, tmp_path):
    notebook.start(f"read_slowly('<Waiting>', {str(tmp_path / 'go')!r})")
    output = notebook.page.locator(".jp-OutputArea").first
    try:
        expect(output).to_contain_text(re.compile(r"'<Waiting>': [1-9]\d%"))
        expect(output.locator("progress")).to_be_visible()
    finally:
        (tmp_path / "go").touch()
    expect(output).not_to_contain_text("Waiting")


def test_removing_can_be_undone_and_the_keyboard_keeps_its_place(notebook):
    widget = notebook.run("w = concept_widget(6, names=('red', 'green', 'blue')); w")
    row(widget, "red").click()
    button(widget, "Concept detail").click()
    button(widget, "Drop red").dblclick(delay=150)
    expect(widget).to_contain_text("The concept “red” was removed.")
    button(widget, "Concept detail").hover()  # a second click may land on a control that the notice has moved
    notebook.page.mouse.down(click_count=2)
    notebook.page.mouse.up(click_count=2)
    expect(button(widget, "Concept detail")).to_have_attribute("aria-expanded", "true")
    expect(button(widget, "Undo")).to_be_enabled()  # unlike a click, a key press does not wait for this
    button(widget, "Undo").press("Enter")
    assert_names(widget, ["red", "green", "blue"])
    settled(widget)
    assert has_focus(widget)
    widget.get_by_label("A name for red").fill("rose ")
    button(widget, "Rename").press("Enter")
    assert_names(widget, ["rose", "green", "blue"])
    assert has_focus(widget)
    button(widget, "Leave it out").click()
    expect(button(widget, "All 5 examples", exact=True)).to_be_visible()
    assert notebook.value("w.result.examples.name.tolist()") == list("12345")
    widget.get_by_label("Class").focus()
    for _ in range(2):
        notebook.page.keyboard.press("ArrowDown")
        settled(widget)
    options = widget.get_by_label("Class").locator("option")
    expect(widget.get_by_label("Class")).to_have_value(options.last.get_attribute("value"))


def test_a_double_click_adds_once_and_one_bad_file_can_be_left_out(notebook):
    widget = notebook.run("w = text_widgets()[0]; w")
    widget.get_by_label("A new example").fill("good plot")
    button(widget, "Add", exact=True).dblclick()
    expect(button(widget, "All 3 examples", exact=True)).to_be_visible()
    settled(widget)
    assert notebook.value("len(w.result.examples)") == 3
    widget = notebook.run("w = concept_widget(3); w")
    add(widget, "New concept")
    files = [*upload(kit.pictures(8, 5, 2)), {"name": "bad.png", "mimeType": "image/png", "buffer": b"no picture"}]
    widget.locator(".ics-new input[type=file]").set_input_files(files)
    widget.get_by_label("Name of the new concept").fill("blue")
    button(widget, "Add concept").click()
    expect(widget.locator(".ics-error")).to_contain_text("bad.png")
    button(widget, "Leave out bad.png").click()
    button(widget, "Add concept").click()
    expect(row(widget, "blue")).to_have_attribute("aria-pressed", "true")
    content = list(upload(kit.pictures(1, 9, 0))[0]["buffer"])
    dropped = notebook.page.evaluate_handle(
        """(bytes) => {
            const data = new DataTransfer();
            data.items.add(new File([new Uint8Array(bytes)], "new.png"));
            return data;
        }""",
        content,
    )
    widget.locator(".ics-strip").dispatch_event("drop", {"dataTransfer": dropped})
    expect(button(widget, "All 4 examples", exact=True)).to_be_visible()


def test_rows_can_be_recognised_and_the_detail_says_what_sets_them_apart(notebook):
    widget = notebook.run("w = table_widgets()[0]; w")
    height = notebook.value("f'{kit.noise(80, 0, shape=(3,))[1, 0]:.5g}'")
    expect(widget.locator("[data-example='1']")).to_contain_text(f"row 1height{height}")
    button(widget, "Concept detail").click()
    expect(widget.locator(".ics-distinctions tbody tr")).to_have_text([re.compile(r"^height is over [\d.]+100%0%$")])
    widget.get_by_text("How to read this").click()
    expect(widget.get_by_text("Integrated Conceptual Sensitivity")).to_be_visible()
    assert lab.serious_violations(notebook.page) == []


def test_the_radar_keeps_its_mode_between_examples_and_exports_its_whole_caption(notebook):
    widget = notebook.run("w = revel_widget(3); w")
    button(widget, "To change the class").click()
    for chosen in (button(widget, "All 3 examples", exact=True), widget.locator("[data-example='2']")):
        chosen.click()
    expect(widget).to_contain_text("for the example “2”")
    expect(button(widget, "To change the class")).to_have_attribute("aria-pressed", "true")
    widget.get_by_text("Export", exact=True).click()
    widget.locator(".ics-explained-sentence").click()
    expect(button(widget, "Chart (SVG)")).to_be_hidden()
    chart = export(widget, "SVG")
    assert notebook.value("front.state_of(w)['described']") in " ".join(ElementTree.parse(chart).getroot().itertext())
    page = lab.new_page(notebook.page.context.browser)
    page.set_content(chart.read_text())
    rights = page.locator("svg, text").evaluate_all("(all) => all.map((one) => one.getBoundingClientRect().right)")
    assert max(rights[1:]) < rights[0]
    page.context.close()
