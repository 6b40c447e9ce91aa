"""One click from an example to LIME and SHAP for its predicted class against its true one."""

from playwright.sync_api import expect

from tests.browser import lab
from tests.browser.test_concepts import button
from tests.browser.test_sharing import export, offline


def assert_explained(widget, says):
    why = widget.locator(".ics-why")
    expect(why.locator(".ics-explained-answer")).to_contain_text(says)
    expect(why.locator("[data-explanation]")).to_have_count(2)
    expect(why.locator(".ics-method-verdict")).not_to_contain_text("not scored yet", timeout=lab.PATIENCE)
    expect(why.locator(".ics-radar")).to_be_in_viewport()
    return why


def test_from_a_mistake_in_an_audit_live_and_exported(notebook, browser, tmp_path):
    widget = notebook.run("ponds.audit(n=24, on_whales=3)").last
    button(widget, "Mistakes").click()
    button(widget, "3 of whale taken for frog").click()
    button(widget.locator(".ics-confused"), "Why this answer").first.click()
    why = assert_explained(widget, "The model says frog")
    expect(why.locator(".ics-traits li").first).to_contain_text("⚑ the mark on frog")
    assert lab.serious_violations(notebook.page) == []
    button(widget, "Back to the audit").click()
    (tmp_path / "audit.html").write_bytes(export(widget, "HTML").read_bytes())
    report = offline(browser, tmp_path / "audit.html")
    button(report, "3 of whale taken for frog").click()
    button(report.locator(".ics-confused"), "Show example").first.click()
    button(report, "Why this mistake?").click()
    assert_explained(report, "The model says frog")
    assert report.page.errors == []


def test_from_an_example_in_explore(notebook):
    widget = notebook.run("w = marks.widget(labels=[1] + [0] * 39); w.example = 0; w").last
    button(widget, "Why this mistake?").click()
    why = assert_explained(widget, "not other")
    expect(why.locator(".ics-traits li").first).to_contain_text("without it, poppy goes from")
    button(why, "Close").click()
    expect(why).to_have_count(0)
