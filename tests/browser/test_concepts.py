import base64
import io
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests import kit
from tests.browser import lab


def button(widget, name, **options):
    return widget.get_by_role("button", name=name, **options)


def choose(widget, label, value):
    widget.get_by_label(label, exact=True).select_option(value)


def drawn_bars(widget):
    """The signed length of each row's bar, or of the selected example's, in pixels against the axis's ticks."""
    return widget.evaluate(
        """(root) => {
            const ticks = [...root.querySelectorAll(".ics-scale [data-tick]")].map(
                (tick) => [Number(tick.dataset.tick), tick.querySelector("line").getBoundingClientRect().x]);
            const [[v0, x0], [v1, x1]] = [ticks[0], ticks.at(-1)];
            const rows = [...root.querySelectorAll("[data-row]")].sort((a, b) => a.dataset.row - b.dataset.row);
            const bars = rows.flatMap((row) => row.querySelector(".ics-own") ?? row.querySelector(".ics-score") ?? []);
            return bars.map((bar) => {
                const { left, right } = bar.getBoundingClientRect();
                return [left, right].reduce((sum, x) => sum + v0 + ((x - x0) * (v1 - v0)) / (x1 - x0), 0);
            }).concat(v1 - v0);
        }"""
    )


def assert_bars(widget, expected):
    expect(widget.locator("[data-row]")).not_to_have_count(0)
    for fold in widget.locator(".ics-fold[aria-expanded=false]").all():
        fold.click()
    expect(widget.locator("[data-row='0'] [data-value]").last).to_have_attribute(
        "data-value", f"{expected[0]:.6g}" if abs(expected[0]) > 1e-4 else re.compile(".")
    )
    *bars, span = drawn_bars(widget)
    np.testing.assert_allclose(bars, expected, atol=0.006 * span)


def row(widget, name):
    return widget.locator("[data-row]", has=widget.page.get_by_text(name, exact=True))


def assert_names(widget, names):
    """The rows have these titles, in the order of the result."""
    expect(widget.locator("[data-row]")).to_have_count(len(names))
    for place, name in enumerate(names):
        expect(widget.locator(f"[data-row='{place}'] .ics-name")).to_have_text(name)


def add(widget, way):
    button(widget, "Add a concept").click()
    button(widget, way).click()


def settled(widget):
    expect(widget.locator(".ics-main")).to_have_attribute("aria-busy", "false")
    expect(widget.locator("progress")).to_have_count(0)


def shown(widget):
    return widget.locator("[data-example]").evaluate_all("(all) => all.map((one) => Number(one.dataset.example))")


def upload(pictures):
    streams = [io.BytesIO() for _ in pictures]
    for picture, stream in zip(pictures, streams, strict=True):
        picture.save(stream, "png")
    return [
        {"name": f"{i}.png", "mimeType": "image/png", "buffer": stream.getvalue()} for i, stream in enumerate(streams)
    ]


def test_bars_match_python_through_clicks_and_traits(notebook):
    widget = notebook.run("w = concept_widget(); w")
    widget.locator("[data-example='4']").click()
    choose(widget, "Class", "2")
    settled(widget)
    notebook.becomes("[w.example, w.target, w.result.settings['target']]", [4, 2, 2])
    assert_bars(widget, notebook.value("w.result.local.ics[4].tolist()"))
    button(widget, "All 30 examples", exact=True).click()
    notebook.becomes("w.example", None)
    assert_bars(widget, notebook.value("w.result.summary.ics.tolist()"))
    notebook.python("w.baseline = 'white'; w.layer = 'net.net.late'; w.example = 29")
    expect(widget.get_by_label("Baseline")).to_have_value("white")
    expect(widget.locator("[data-example='29']")).to_have_attribute("aria-pressed", "true")
    assert_bars(widget, notebook.value("w.result.local.ics[29].tolist()"))
    button(widget, "TCAV").click()
    for place, value in enumerate(notebook.value("w.result.summary.tcav.tolist()")):
        expect(widget.locator(f"[data-row='{place}'] .ics-value")).to_have_text(f"{value:.2f}")


def test_twenty_quick_changes_end_on_the_last(notebook):
    widget = notebook.run("w = concept_widget(); pace['delay'] = 0.02; w")
    baselines = ["black", "white", "noise", "mean"]
    for i in range(10):
        choose(widget, "Class", str((i + 2) % 3))
        choose(widget, "Baseline", baselines[i % 4])
    settled(widget)
    assert notebook.value("[w.target, w.baseline]") == [2, "white"]
    assert_bars(widget, notebook.value("w.result.local.ics[0].tolist()"))


def test_progress_cancel_and_errors(notebook):
    widget = notebook.run("w = concept_widget(); pace['delay'] = 0.3; w")
    choose(widget, "Layer", "net.net.stem")
    expect(widget.locator("progress")).to_be_visible()
    button(widget, "Cancel").click()
    settled(widget)
    expect(widget.get_by_label("Layer", exact=True)).to_have_value("net.net.pool")
    notebook.python("pace['delay'] = 'not a number'")
    choose(widget, "Baseline", "black")
    expect(widget.get_by_role("alert")).to_contain_text("The model failed")
    assert notebook.value("[w.layer, w.baseline]") == ["net.net.pool", "average_activation"]


def test_the_map_lies_over_the_picture_and_coverage_under_the_bars(notebook):
    widget = notebook.run("w = concept_widget(); w")
    row(widget, "green").click()
    canvas = widget.locator("canvas")
    pixels = np.array(
        canvas.evaluate("(c) => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]")
    ).reshape(3, 3, 4)
    expected = np.array(
        notebook.value("w.explainer.concept_map(kit.pictures(1, 100, 0, (16, 12)), 'green', target=0).tolist()")
    )
    np.testing.assert_allclose(
        pixels[..., 3] / 255 * np.where(pixels[..., 2] > 127, 1, -1), expected / np.abs(expected).max(), atol=0.02
    )
    assert canvas.bounding_box() == widget.locator(".ics-picture img").bounding_box()
    widget.get_by_label("Map opacity").fill("0.2")
    expect(canvas).to_have_css("opacity", "0.2")
    own = notebook.value("w.result.examples.loc[0, ['coverage', 'probability', 'baseline_probability']].tolist()")
    expect(widget.locator(".ics-coverage")).to_contain_text(f"{abs(own[0]):.2f} of the {abs(own[1] - own[2]):.2f}")


def test_the_detail_panel(notebook):
    widget = notebook.run(
        "w = concept_widget(); w.explainer.add_concept('twin', kit.pictures(14, 1, 0)); w.refresh(); w"
    )
    row(widget, "red").click()
    button(widget, "Concept detail").click()
    detail = widget.locator(".ics-detail")
    expect(detail).to_contain_text(f"held-out AUC {notebook.value('w.result.summary.auc.red'):.2f}")
    expect(detail.locator("li", has_text="twin")).to_contain_text("nearly the same")
    expect(detail.locator("img")).to_have_count(8 + 8 + 4 + 4)
    button(detail, "Show example").first.click()
    notebook.becomes("w.example", notebook.value("int(w.result.local.presence[:, 'red'].argmax())"))


def test_the_layer_grid(notebook):
    widget = notebook.run("w = concept_widget(bootstraps=30); w")
    button(widget, "Layers").click()
    choose(widget, "Add a layer", "net.net.stem")
    button(widget, re.compile(r"Add \(about \d+ s\)")).click()
    cells = widget.locator(".ics-grid td b")
    expect(cells).to_have_count(4)
    notebook.python("g = w.explainer.explain_layers(concept_examples(), target=0).swaplevel().loc[['red', 'green']]")
    for text, (value, verdict) in zip(
        cells.all_inner_texts(), notebook.value("g[['ics', 'verdict']].values.tolist()"), strict=True
    ):
        assert float(text.replace("\u2212", "-").rstrip(" ★")) == pytest.approx(value, abs=6e-4)
        assert ("★" in text) == (verdict in ("raises", "lowers"))
    cells.first.click()
    expect(widget.get_by_label("Layer", exact=True)).to_have_value("net.net.stem")
    settled(widget)
    assert notebook.value("w.layer") == "net.net.stem"


def test_the_gallery_sorts_filters_and_pages_5000_examples(notebook):
    widget = notebook.run("w = concept_widget(5000, labels=[i % 3 for i in range(5000)], bootstraps=4); w")
    notebook.python("e, s = w.result.examples, w.result.local.ics.unstack()")
    for sort, values in (
        ("probability", "e.probability"),
        ("unusual", "((s - s.median()) ** 2).sum(axis=1)"),
        ("by green", "s.green"),
    ):
        choose(widget, "Sort by", sort)
        order = notebook.value(f"({values}).sort_values(ascending=False, kind='stable').index[:24].tolist()")
        expect(widget.locator("[data-example]").first).to_have_attribute("data-example", str(order[0]))
        assert shown(widget) == order[:12]
    button(widget, "Next page").click()
    expect(widget.locator("[data-example] img")).to_have_count(12)
    assert shown(widget) == order[12:]
    widget.locator("[data-example]").last.click()
    assert_bars(widget, notebook.value(f"w.result.local.ics[{order[-1]}].tolist()"))
    choose(widget, "Sort by", "position")
    button(widget, "Mistakes only").click()
    expect(widget.locator(".ics-pager")).to_contain_text(
        f"of {notebook.value('int((e.label != e.predicted).sum())'):,}"
    )
    assert shown(widget) == notebook.value("e.index[e.label != e.predicted][:12].tolist()")


def test_a_hunch_from_ticks_boxes_and_files(notebook):
    widget, page = notebook.run("w = concept_widget(); w"), notebook.page
    add(widget, "New concept")
    for i in (2, 5, 8):
        widget.get_by_label(f"Use {i} in the concept").check()
    box = widget.locator(".ics-boxes").bounding_box()
    page.mouse.move(box["x"] + 10, box["y"] + 10)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + 0.7 * box["height"])
    page.mouse.up()
    widget.get_by_label("Drop or choose pictures").set_input_files(upload(kit.pictures(8, 50, 2)))
    expect(widget.locator(".ics-new")).to_contain_text("12 items")
    widget.get_by_label("Name of the new concept").fill("blue")
    button(widget, "Add concept").click()
    assert_names(widget, ["red", "green", "blue"])
    expect(widget.locator(".ics-notes")).to_contain_text("cut from the very examples")
    # The box and the files alone would be nine items, and a note tells of fewer than ten.
    expect(widget.locator(".ics-notes")).not_to_contain_text("fitted on only")
    widget.get_by_label("A name for blue").fill("azure")
    button(widget, "Rename").click()
    expect(row(widget, "azure")).to_have_attribute("aria-pressed", "true")
    assert notebook.value("w.explainer.concepts") == ["red", "green", "azure"]
    button(widget, "Drop azure").click()
    expect(widget.locator(".ics-row .ics-name")).to_have_count(2)
    assert notebook.value("w.explainer.concepts") == ["red", "green"]


def test_a_large_dropped_example_is_shrunk_and_explained(notebook):
    widget = notebook.run("sizes = set(); w = concept_widget(3, preprocess=noting_sizes(sizes)); w")
    data = base64.b64encode(upload(kit.pictures(1, 9, 1, (1200, 900)))[0]["buffer"]).decode()
    transfer = notebook.page.evaluate_handle(
        """(data) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], "new.png"));
            return transfer;
        }""",
        data,
    )
    widget.locator(".ics-drop").dispatch_event("drop", {"dataTransfer": transfer})
    expect(widget.locator(".ics-chosen")).to_contain_text("new.png")
    notebook.becomes("[w.example, max(sizes)]", [3, [683, 512]])


def test_the_keyboard_works_and_stays_in_the_widget(notebook):
    widget, keys = notebook.run("w = concept_widget(); w"), notebook.page.keyboard
    widget.get_by_label("Class").focus()
    keys.press("ArrowDown")
    settled(widget)
    assert notebook.value("w.target") != 0
    widget.locator("[data-example='0']").focus()
    for key in ("ArrowRight", "ArrowRight", "ArrowDown"):
        keys.press(key)
    notebook.becomes("w.example", 2)
    assert notebook.page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex") == 0
    row(widget, "red").press("Enter")
    expect(widget.locator(".ics-gist")).to_contain_text("chance gives")
    expect(widget.locator("canvas")).to_be_visible()


@pytest.mark.parametrize("dark", [True, False])
def test_axe_finds_nothing_serious(notebook, dark):
    widgets = notebook.run("display(concept_widget(), revel_widget(2), *text_widgets(), *table_widgets())")
    expect(widgets).to_have_count(6)
    notebook.theme(dark)
    widget = widgets.first
    row(widget, "red").click()
    button(widget, "Add a concept").click()
    for panel, content in (("Concept detail", ".ics-detail"), ("Layers", ".ics-grid"), ("New concept", ".ics-new")):
        button(widget, panel).click()
        expect(widget.locator(content)).to_be_visible()
        assert (
            lab.serious_violations(notebook.page, ".icswidget" if panel == "Layers" else ".icswidget:has(.ics-picture)")
            == []
        )
