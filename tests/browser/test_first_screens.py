"""What each view shows on a laptop with no scrolling, and how far its controls are by keyboard."""

import pytest
from playwright.sync_api import expect

from tests.browser.test_concepts import add, assert_bars, button, row, shown

CONTROLS = ":is(button, select, input, summary, [role=switch]):not(:disabled):visible"
# From the control that has the focus, the fewest presses of the arrows and their like to each other control.
WITHIN_GROUP = """() => {
    const keys = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", "Home", "End", "PageUp", "PageDown"];
    const start = document.activeElement;
    const presses = new Map([[start, 0]]);
    const ignore = (event) => event.stopPropagation();
    addEventListener("click", ignore, true);
    for (const [from, count] of presses) {
        for (const key of keys) {
            from.focus();
            from.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true }));
            if (!presses.has(document.activeElement)) presses.set(document.activeElement, count + 1);
        }
    }
    removeEventListener("click", ignore, true);
    start.focus();
    return [...presses].map(([control, count]) => [control.place ?? null, count]);
}"""


@pytest.fixture
def small_window(notebook):
    """A laptop's window, with the file browser open."""
    size = notebook.page.viewport_size
    notebook.page.set_viewport_size({"width": 1280, "height": 800})
    notebook.command("application:toggle-left-area")
    yield notebook
    notebook.command("application:toggle-left-area")
    notebook.page.set_viewport_size(size)


def assert_in_sight(page, parts):
    page.locator(".jp-WindowedPanel-outer").evaluate("(panel) => panel.scrollTo(0, 0)")
    for part in parts.all():
        expect(part).to_be_in_viewport(ratio=0.99)


def test_ten_concepts_and_their_axis_are_in_sight_with_no_scrolling(small_window):
    for cell in ("concept_widget(names=[f'concept {i}' for i in range(10)], in_order=False)", "ten_found_and_edits()"):
        small_window.python(f"w = {cell}")
        widget = small_window.run("w")
        expect(widget.locator("[data-row]")).to_have_count(10)
        assert small_window.value("w.example") is None
        assert_in_sight(small_window.page, widget.locator("[data-row], .ics-scale, .ics-answer-line, .ics-gist"))


def test_an_audits_verdict_and_first_flag_are_in_sight_with_no_scrolling(small_window):
    for cell in ("crops.cheating_on('the mark on level')", "ponds.compared()"):
        small_window.python(f"from tests.audit import crops, ponds; w = {cell}; front.remember(w, {{}})")
        widget = small_window.run("w")
        expect(widget.locator(".ics-decision").first).to_contain_text("Hold the release")
        flag = widget.locator(".ics-findings li").first
        expect(flag.locator("img")).to_have_count(8)
        assert_in_sight(small_window.page, widget.locator(".ics-decision, .ics-accuracies"))
        assert_in_sight(small_window.page, flag.locator(".ics-lead, .ics-badge, img, .ics-answer"))


def test_both_maps_and_the_radar_are_in_sight_with_no_scrolling(small_window):
    names = "['English springer, English springer spaniel', 'Border collie', 'Greater Swiss Mountain dog']"
    for cell, maps, count in (
        (f"revel_widget(2, class_names={names}, target=0, versus=2, repeats=2)", "[data-explanation]", 2),
        ("long_text_widget()", "[data-explanation], [data-bar]", 2 + 2 * 7),
        ("ics.compare(*wide_table(1)[:2], repeats=2, **wide_table()[2])", "[data-bar]", 2 * 12),
        (
            "ics.compare(nets.convolving(1, 2), kit.noise(1, 0, shape=(2, 96)), repeats=2, progress=False)",
            "[data-explanation]",
            2,
        ),
    ):
        small_window.python(f"w = {cell}")
        widget = small_window.run("w")
        expect(widget.locator(maps)).to_have_count(count)
        small_window.page.locator(".jp-WindowedPanel-outer").evaluate("(panel) => panel.scrollTo(0, 0)")
        frame = widget.bounding_box()
        assert frame["width"] < 900  # as the file browser leaves it
        for part in widget.locator(f"{maps}, .ics-radar, .ics-colour-bar, .ics-method-verdict").all():
            expect(part).to_be_in_viewport(ratio=0.99)
        for part in widget.locator(f"{maps}, .ics-radar").all():
            box = part.bounding_box()
            assert box["y"] + box["height"] - frame["y"] <= 560
        assert widget.locator(".ics-radar").bounding_box()["x"] > widget.locator(maps).last.bounding_box()["x"]


def far_controls(widget, most=15, within=None):
    """List the controls on show that take more key presses than this, from just before the widget."""
    page = widget.page
    controls = (widget.locator(within) if within else widget).locator(CONTROLS)
    widget.locator(CONTROLS).evaluate_all("(all) => all.forEach((control) => { control.place = null; })")
    controls.evaluate_all("(all) => all.forEach((control, place) => { control.place = place; })")
    presses = dict.fromkeys(range(controls.count()), 99)
    widget.locator(CONTROLS).first.focus()
    tabs = 1
    while widget.evaluate("(root) => root.contains(document.activeElement)"):
        for place, count in page.evaluate(WITHIN_GROUP):
            presses[place] = min(presses.get(place, 0), tabs + count)
        page.keyboard.press("Tab")
        tabs += 1
    markup = controls.evaluate_all("(all) => all.map((control) => control.outerHTML.slice(0, 150))")
    return {markup[place]: count for place, count in presses.items() if count > most}


def test_every_control_of_the_concepts_is_within_fifteen_key_presses(notebook):
    for cell in ("concept_widget(labels=[0, 1, 2] * 10)", "ten_found_and_edits()", "text_widgets()[0]"):
        widget = notebook.run(f"w = {cell}; w")
        expect(widget.locator("[data-example]")).not_to_have_count(0)
        assert far_controls(widget) == {}
    add(widget, "New edit")
    assert far_controls(widget, 14, ".ics-adding") == {}  # it takes one more to open the panel


def test_every_control_of_an_audit_is_within_fifteen_key_presses(notebook):
    widget = notebook.run("ponds.compared()")
    for section in ("Findings", "Overview", "Mistakes"):
        button(widget, section).click()
        expect(widget.get_by_role("region", name=section).locator("button").first).to_be_visible()
        assert far_controls(widget) == {}


def test_every_control_of_lime_and_shap_is_within_fifteen_key_presses(notebook):
    widget = notebook.run("w = revel_widget(3, repeats=2); w")
    assert far_controls(widget) == {}
    widget = notebook.run("w = revel_widget(repeats=2); w")
    for opener in ("Settings", "What if", "Scores"):
        button(widget, opener).click()
        assert far_controls(widget, 14) == {}  # it takes one more to open the panel
        button(widget, opener).click()


def test_the_strip_follows_the_chosen_concept_and_score(notebook):
    widget = notebook.run("w = concept_widget(in_order=False); w")
    assert_bars(widget, notebook.value("w.result.summary.ics.tolist()"))
    for name, score, column in (("red", "ICS", "ics"), ("green", "ICS", "ics"), ("green", "Effect", "effect")):
        row(widget, name).locator(".ics-label").click()
        button(widget, score, exact=True).click()
        expect(widget.get_by_label("Sort by").locator("option:checked")).to_have_text(
            f"{name} ({score})", ignore_case=True
        )
        ranked = f"w.result.local.{column}[:, {name!r}].sort_values(ascending=False, kind='stable')"
        assert shown(widget) == notebook.value(f"{ranked}.index[:12].tolist()")


def test_an_example_that_found_the_concept_opens_to_a_number(notebook):
    widget = notebook.run("w = marks.widget(); w").last
    fitted = notebook.value("int((~w.found.examples.held_out).idxmax())")
    notebook.python(
        f"w.example = {fitted}; pictures, masks = marks.pictures(40); "
        f"x = ics.datasets.to_tensor(pictures[{fitted}])\n"
        f"p = [marks.probability(marks.model(), z) for z in (x, marks.covered(x, masks[0, {fitted}]))]"
    )
    expect(widget.locator(".ics-headline b")).to_have_text([f"{p:.2f}" for p in notebook.value("p")])
