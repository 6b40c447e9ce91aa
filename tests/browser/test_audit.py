import io
import re

import numpy as np
import pandas as pd
from PIL import Image
from playwright.sync_api import expect

from tests.audit import letters, ponds
from tests.browser import lab
from tests.browser.test_concepts import assert_bars, button
from tests.browser.test_discovery import outlined
from tests.browser.test_sharing import export, offline

STAMP = ponds.STAMP[::4, ::4].ravel().tolist()


def from_overview_to_example(widget, effects):
    """`effects` are those of the old model's frogs."""
    expect(widget.locator(".ics-overview tbody tr")).to_have_count(4)
    cell = button(widget, re.compile(r"^frog in old, concept 1 of old .*, clear"))
    expect(cell).to_contain_text(f"+{effects[0]:.2f}")
    cell.click()
    expect(widget.locator(".ics-row[aria-pressed=true]")).to_contain_text("concept 1 of old")
    expect(widget.locator(".ics-badge").first).to_be_visible()
    assert_bars(widget, effects)
    widget.locator(".ics-row[aria-pressed=true] [data-best]").last.click()
    assert outlined(widget.locator(".ics-chosen")) == STAMP
    expect(widget.locator(".ics-after img")).to_be_visible()
    button(widget, "Concept detail").click()
    expect(widget.locator(".ics-detail")).to_contain_text("Its effect less its control")
    button(widget, "Back to the audit").click()
    expect(cell).to_be_focused()


def from_confusion_to_example(widget):
    button(widget, "5 of whale taken for frog").click()
    detail = widget.locator(".ics-confused").first
    expect(detail).to_contain_text(re.compile(r"More of them have frog's concept 1 of old \(.* region\): 5 of 5"))
    expect(detail).to_contain_text("More of them have the mark on frog: 5 of 5, against 0 of the 35")
    detail.get_by_role("button").first.click()
    expect(widget.locator(".ics-chosen")).to_contain_text("A mistake: its label is whale")
    button(widget, "Back to the audit").click()


def test_from_overview_to_class_to_example_live_and_exported(notebook, browser, tmp_path):
    notebook.python("from tests.audit import ponds; w = ponds.compared()")
    widget, effects = notebook.run("w"), notebook.value("w.result.overview.effect['old', 0].tolist()")
    expect(widget.locator(".ics-findings li").first).to_contain_text("possible shortcut")
    assert outlined(widget.locator(".ics-findings li", has_text="rests on concept 1 of old")) == STAMP
    button(widget, "What changed").click()
    expect(widget.get_by_role("row", name=re.compile("frog, concept 1 of old"))).to_contain_text("gone")
    button(widget, "Overview").click()
    from_overview_to_example(widget, effects)
    button(widget, "Mistakes").click()
    from_confusion_to_example(widget)
    table = pd.read_csv(export(widget, "CSV"), float_precision="round_trip")
    assert table.query("model == 'old' and target == 0").effect.tolist() == effects

    (tmp_path / "audit.html").write_bytes(export(widget, "HTML").read_bytes())
    report = offline(browser, tmp_path / "audit.html", viewport={"width": 480, "height": 900})
    expect(report.get_by_role("heading")).to_have_text(
        ["Findings", "What changed", "Overview", "Mistakes", "Not tested"]
    )
    assert report.page.evaluate("document.documentElement.scrollWidth") <= 480
    assert lab.serious_violations(report.page) == []
    from_overview_to_example(report, effects)
    from_confusion_to_example(report)
    report.locator(".ics-lead").first.click()
    expect(button(report, "Back to the audit")).to_be_visible()
    report.page.go_back()
    expect(report.locator(".ics-decision").first).to_be_visible()
    report.page.set_viewport_size({"width": 700, "height": 900})  # a sheet of A4, within its margins
    report.page.emulate_media(media="print", color_scheme="dark")
    expect(report.get_by_text("Export", exact=True)).to_be_hidden()
    assert report.locator(".ics-overview").bounding_box()["width"] <= 700
    assert report.evaluate("(root) => getComputedStyle(root).backgroundColor") == "rgb(255, 255, 255)"
    assert report.page.errors == []


def green_pixels(picture):
    """Count those of the sticker's colour in an image of the page."""
    values = np.asarray(Image.open(io.BytesIO(picture.screenshot())).convert("RGB"), int)
    return (values[..., 1] - values[..., [0, 2]].max(2) > 100).sum()


def from_flag_to_example(widget, swapped):
    bars = widget.get_by_role("list", name="Accuracy").get_by_role("listitem")
    expect(bars.nth(1)).to_contain_text(f"With the mark on level swapped{swapped:.0%}")
    pairs = widget.locator(".ics-findings li").first.get_by_role("button", name=re.compile("^Example"))
    expect(pairs).to_have_text(["✓ level→✗ upright"] * 2 + ["✓ upright→✗ level"] * 2)
    for pair, has in ((pairs.first, [True, False]), (pairs.last, [False, True])):
        assert [green_pixels(picture) > 30 for picture in pair.locator("img").all()] == has
        name = pair.get_attribute("title")
        pair.click()
        expect(widget.get_by_text(f"The concepts of {'level' if has[0] else 'upright'}")).to_be_visible()
        expect(widget.locator(".ics-chosen")).to_contain_text(name)
        button(widget, "Back to the audit").click()
        expect(pair).to_be_focused()
    lines = widget.get_by_role("list", name="Checklist").get_by_role("listitem")
    expect(lines).to_contain_text(["Surroundings○ not tested", "Marks⚑ flagged", "Style", "Default class"])
    widget.get_by_text("code to mend it").first.click()
    expect(widget.locator("pre").first).to_contain_text("ics.repair(model, examples, shortcuts, labels=labels, prep")


def test_from_a_flag_to_its_examples_live_and_exported(notebook, browser, tmp_path):
    notebook.python("from tests.audit import crops; w = crops.cheating_on('the mark on level')")
    widget, swapped = notebook.run("w"), notebook.value("w.result.findings.accuracy_without[0].item()")
    from_flag_to_example(widget, swapped)
    notebook.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    button(widget, "Copy").click()
    expect(widget.locator(".ics-next").get_by_role("status")).to_have_text("Copied.")
    assert notebook.page.evaluate("navigator.clipboard.readText()") == widget.locator("pre").first.inner_text()
    (tmp_path / "audit.html").write_bytes(export(widget, "HTML").read_bytes())
    report = offline(browser, tmp_path / "audit.html", viewport={"width": 480, "height": 900})
    from_flag_to_example(report, swapped)
    assert report.page.evaluate("document.documentElement.scrollWidth") <= 480
    assert lab.serious_violations(report.page) == [] and report.page.errors == []


def test_a_phrase_is_marked_in_its_texts_and_groups_have_a_tab(notebook):
    notebook.python(
        "from tests.audit import letters\n"
        "texts, labels = letters.reviews(lambda text: f'<i>Sent by post</i> {text}', n=60)\n"
        "reader = letters.reader(lambda text: 'by post' in text, 3)\n"
        "w = letters.audit(reader, texts, labels, groups=['<b>' if '<i>' in text else 'web' for text in texts])"
    )
    widget = notebook.run("w")
    pairs = widget.locator(".ics-findings li").first.locator(".ics-swaps button:first-child")
    expect(pairs.locator("mark")).to_have_text(["<i>Sent by post</i>"] * 4)
    expect(pairs.locator(".ics-answer")).to_have_text(
        ["\u2713 good", "\u2717 bad"] * 2 + ["\u2713 bad", "\u2717 good"] * 2
    )
    button(widget, "Groups").click()
    expect(widget.get_by_role("row").last).to_have_text(re.compile(r"goodweb\d+0% .*100 points lower"))
    expect(widget.get_by_role("cell", name="<b>")).to_be_visible()


def test_a_wide_overview_is_printed_whole(browser, tmp_path):
    letters.audit(letters.lender(), *letters.loans(80, width=30)).save_html(tmp_path / "audit.html")
    report = offline(browser, tmp_path / "audit.html", viewport={"width": 700, "height": 900})
    report.page.emulate_media(media="print")
    headings = report.locator(".ics-overview thead th").filter(visible=True, has_text=re.compile(r"^x\d+$"))
    assert len(set(headings.all_inner_texts())) == 30
    assert headings.evaluate_all("(all) => all.every((one) => one.getBoundingClientRect().right <= 700)")


def test_an_interrupted_audit_shows_its_finished_classes_and_goes_on(notebook, tmp_path):
    notebook.python("from tests.audit import ponds")
    widget = notebook.start(f"w = ponds.audit_waiting_for({str(tmp_path / 'go')!r}); w")
    expect(widget).to_contain_text("An audit of 1 class, on 12 examples, so far")
    notebook.command("notebook:interrupt-kernel")
    button(widget, "Continue").click()
    expect(button(widget, "Cancel")).to_be_visible()
    (tmp_path / "go").touch()
    expect(widget).to_contain_text("An audit of 2 classes, on 24 examples")
    expect(button(widget, "Continue")).to_have_count(0)
