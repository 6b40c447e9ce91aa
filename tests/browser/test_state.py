"""The view never shows results that belong to something else without saying so."""

import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests import kit
from tests.browser.test_concepts import add, assert_bars, assert_names, button, choose, row, settled, upload
from tests.browser.test_revel import assert_radar
from tests.browser.test_sharing import offline

HOLD, RELEASE = "trap.set(1)", "trap.release()"


@pytest.fixture(autouse=True)
def released(notebook):
    yield
    notebook.python(RELEASE)


def hold(notebook, action):
    """Start a job in the view, and keep it in the middle of its work."""
    notebook.python(HOLD)
    action()
    notebook.becomes("trap.reached.is_set()", True)


def assert_grid(widget, expected):
    """`expected` is the class's ICS by concept, at each layer in turn."""
    rows = widget.locator(".ics-grid tbody tr")
    expect(rows.locator("th")).to_have_text(list(expected))
    expect(rows.locator("td b")).to_have_count(sum(map(len, expected.values())))
    for line, values in zip(rows.all(), expected.values(), strict=True):
        shown = [float(text.replace("\u2212", "-").rstrip(" ★")) for text in line.locator("td b").all_inner_texts()]
        assert shown == pytest.approx(values, abs=6e-4)


def grid_of(notebook):
    notebook.python("g = a.explainer.explain_layers(x, target=0).ics.swaplevel()")
    return notebook.value("{name: g[name].tolist() for name in a.explainer.concepts}")


def test_concepts_changed_underneath_keep_their_names_and_are_marked(notebook):
    widgets = notebook.run(
        "x, layers = kit.pictures(4, 5, 0), ['net.net.late', 'net.net.pool']\n"
        "a = concept_widget(examples=x, layers=layers); b = ics.ConceptWidget(a.explainer, x, target=0); display(a, b)"
    )
    expect(widgets).to_have_count(2)
    first, second = widgets.all()
    before = grid_of(notebook)
    expect(widgets.locator(".ics-outdated")).to_have_count(0)
    notebook.python("a.explainer.remove_concept('red'); a.explainer.add_concept('red', kit.pictures(14, 1, 0))")
    expect(widgets.locator(".ics-outdated")).to_contain_text(["concepts have changed"] * 2)
    button(first, "Layers").click()
    assert_grid(first, before)
    for widget in (first, second):
        button(widget, "Refresh").click()
        expect(widget.locator(".ics-outdated")).to_have_count(0)
    assert_grid(first, grid_of(notebook))
    button(first, re.compile("^Drop (red|green)")).click()
    expect(second.locator(".ics-outdated")).to_be_visible()
    button(second, "Layers").click()
    assert_grid(second, {name: before[name] for name in ("green", "red")})


def test_training_marks_both_widgets_and_their_pages_until_they_are_refreshed(notebook, browser, tmp_path):
    widgets = notebook.run("net = model(); a = concept_widget(4, net); w = revel_widget(net=net); display(a, w)")
    expect(widgets).to_have_count(2)
    notebook.python("kit.train(net)")
    expect(widgets.locator(".ics-outdated")).to_contain_text(["The model, or its preprocess, has changed"] * 2)
    notebook.python(f"a.save_html({str(tmp_path / 'page.html')!r})")
    expect(offline(browser, tmp_path / "page.html")).to_contain_text("Out of date")
    for widget in widgets.all():
        button(widget, "Refresh").click()
        expect(widget.locator(".ics-outdated")).to_have_count(0)
    assert_bars(widgets.first, notebook.value("concept_widget(4, net).result.local.ics[0].tolist()"))
    notebook.python("w = revel_widget(net=net)")
    assert_radar(notebook, widgets.last)


@pytest.mark.parametrize("edit", ["Add concept", "Drop red"])
def test_maps_work_after_cancelling_an_edit(notebook, edit):
    widget = notebook.run("w = concept_widget(); w")
    row(widget, "red").click()
    if edit == "Add concept":
        add(widget, "New concept")
        button(widget, "Tick this page").click()
        widget.get_by_label("Name of the new concept").fill("new")
    hold(notebook, button(widget, edit).click)
    button(widget, "Cancel").click()
    settled(widget)
    notebook.python(RELEASE)
    if edit == "Add concept":
        button(widget, "Add a concept").click()
    row(widget, "green").click()
    expect(widget.locator("canvas")).to_be_visible()
    expect(widget.locator(".ics-outdated, .ics-error")).to_have_count(0)
    assert notebook.value("w.explainer.concepts") == ["red", "green"]


def test_a_change_of_class_outlasts_a_drop_and_a_rename_made_while_it_computes(notebook):
    widget = notebook.run("w = concept_widget(3); w")
    row(widget, "red").click()
    widget.get_by_label("A name for red").fill("rose")
    hold(notebook, lambda: choose(widget, "Class", "2"))
    widget.get_by_label("Add a picture").set_input_files(upload(kit.pictures(1, 9, 1)))
    button(widget, "Rename").click()
    expect(widget.locator(".ics-job")).to_contain_text("2 more waiting")
    notebook.python(RELEASE)
    assert_names(widget, ["rose", "green"])
    settled(widget)
    expect(widget.get_by_label("Class")).to_have_value("2")
    notebook.becomes("[w.target, w.result.settings['target'], w.example]", [2, 2, 3])
    fresh = "concept_widget(examples=kit.pictures(1, 9, 1), target=2)"
    assert_bars(widget, notebook.value(f"{fresh}.result.local.ics[0].tolist()"))


def test_edited_and_cancelled_settings_are_marked_and_can_be_reverted(notebook):
    widget = notebook.run("w = revel_widget(); w")
    marked = widget.locator(".ics-outdated")
    expect(marked).to_have_count(0)
    button(widget, "Settings").click()
    choose(widget, "Features", "Grid(4)")
    expect(marked).to_contain_text("The results below are for 3 \u00d7 3, 40 evaluations, LIME, SHAP")
    hold(notebook, button(widget, "Run 1 example").click)
    button(widget, "Cancel").click()
    notebook.python(RELEASE)
    expect(widget.locator("progress")).to_have_count(0)
    expect(marked).to_contain_text("have not been run")
    button(widget, "Revert").click()
    expect(marked).to_have_count(0)
    expect(widget.get_by_label("Features", exact=True)).to_have_value("Grid(3)")


def test_running_one_example_keeps_the_others_results(notebook, tmp_path):
    widget = notebook.run("w = revel_widget(3); first = w.result; w")
    widget.locator("[data-example='2']").click()
    button(widget, "Settings").click()
    choose(widget, "Features", "Grid(2)")
    button(widget, "Run this example").click()
    expect(widget.locator(".ics-earlier")).to_contain_text("3 examples at 3 \u00d7 3")
    notebook.python(f"w.result.save({str(tmp_path / 'one.ics')!r})")
    button(widget, "Show 3 examples").click()
    expect(widget.locator("[data-explanation='LIME'] [data-heat]")).to_have_count(9)
    expect(widget.get_by_label("Features", exact=True)).to_have_value("Grid(3)")
    assert notebook.value("w.result is first")
    choose(widget, "Features", "Grid(2)")
    expect(widget.locator("[data-explanation='LIME'] [data-heat]")).to_have_count(4)
    saved = notebook.run(f"ics.RevelWidget(ics.load({str(tmp_path / 'one.ics')!r}))")
    expect(saved).to_contain_text("All 1 example")
    expect(saved).to_contain_text("for the example “2”")


@pytest.mark.parametrize(("cancel", "label"), [(False, "CSV"), (True, "HTML")])
def test_an_export_during_a_run_waits_for_it_or_outlasts_its_cancel(notebook, cancel, label):
    widget = notebook.run("w = revel_widget(); w")
    button(widget, "Settings").click()
    choose(widget, "Features", "Grid(2)")
    hold(notebook, button(widget, "Run 1 example").click)
    widget.get_by_text("Export", exact=True).click()
    with notebook.page.expect_download() as download:
        button(widget, label).click()
        expect(widget.locator(".ics-job")).to_contain_text("1 more waiting")
        if cancel:
            button(widget, "Cancel").click()
            expect(widget.locator(".ics-job")).not_to_contain_text("waiting")
        notebook.python(RELEASE)
    if cancel:
        assert '"described":"3 \\u00d7 3' in download.value.path().read_text()
    else:
        assert set(pd.read_csv(download.value.path()).features) == {"Grid(2)"}
