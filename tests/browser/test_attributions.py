import re
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.special import expit

import icswidget as ics
from tests.browser import cells, lab
from tests.browser.test_concepts import button, choose
from tests.browser.test_revel import vertices
from tests.browser.test_sharing import export, offline


def numbers(part):
    return part.locator("data").evaluate_all("(all) => all.map((one) => Number(one.value))")


def test_the_global_view_shows_importance_and_a_beeswarm(notebook):
    widget = notebook.run("f, rows, options = wide_table(); w = ics.compare(f, rows, fill='background', **options); w")
    button(widget, "All 6 examples").click()
    panel = widget.locator("[data-overall='SHAP']")
    importance = notebook.value("list(w.result.importance('SHAP').items())[:12]")
    expect(panel.locator("li > span:first-child")).to_have_text([name for name, _ in importance])
    assert numbers(panel) == pytest.approx([size for _, size in importance], rel=1e-4)
    expect(widget).to_contain_text("in log-odds of yes. These are the 12 largest of 14 features.")
    expect(panel.locator("li", has_text="town").locator("small span")).to_have_text(
        [re.compile("north"), re.compile("south")]
    )
    dots = panel.locator("li", has_text="x11").locator("circle")
    for target, sign in (("1", 1), ("0", -1)):
        choose(widget, "Class", target)
        expect(widget).to_contain_text(f"in log-odds of {'yes' if sign > 0 else 'no'}.")
        places = dots.evaluate_all("(all) => all.map((dot) => dot.cx.baseVal.value)")
        assert np.corrcoef(places, notebook.value("rows.x11.tolist()"))[0, 1] == pytest.approx(sign)
    assert lab.serious_violations(notebook.page, ".icswidget") == []
    dots.nth(4).dispatch_event("click")
    notebook.becomes("w.example", 4)


def test_the_global_view_of_pictures_is_a_map(notebook):
    widget = notebook.run("w = revel_widget(2, repeats=2); w")
    button(widget, "All 2 examples").click()
    panel = widget.locator("[data-overall='SHAP']")
    expect(panel.locator("[data-size]")).to_have_count(9)
    sizes = panel.locator("[data-size]").evaluate_all("(all) => all.map((cell) => Number(cell.dataset.size))")
    button(widget, "as a list").click()
    expect(panel.locator("li")).to_have_count(9)
    assert numbers(panel) == sorted(sizes, reverse=True)


def test_a_tie_and_a_loser_are_named_and_leverage_shap_is_offered(notebook):
    widget = notebook.run(
        "w = revel_widget(features=ics.revel.Grid(2), methods=[ics.revel.Shap(), rivals.Noisy(ics.revel.Shap(), 1)]); w"
    )
    expect(widget.locator(".ics-method-verdict b")).to_have_text("Prefer SHAP here.")
    expect(widget.locator("[data-explanation='SHAP']")).to_contain_text("preferred")
    button(widget, "Settings").click()
    button(widget, "Scores").click()
    widget.get_by_label("LeverageShap").check()
    button(widget, re.compile("^Run")).click()
    expect(widget.locator(".ics-method-verdict b")).to_have_text("SHAP and LeverageShap are tied here.")
    expect(widget.locator("[data-standing] small")).to_have_text(["tied", "loses", "tied"])
    expect(widget.locator(".ics-method-reasons > p").first).to_have_text(notebook.value("w.result.advice"))
    low, high = notebook.value("w.result.summary.loc['Noisy', ['robustness_low', 'robustness_high']].tolist()")
    interval = f"{low:.3f} to {high:.3f}".replace("-", "\N{MINUS SIGN}")
    expect(widget.locator("tr", has_text="Robustness").locator("td small").nth(1)).to_have_text(interval)


def test_a_contradiction_is_marked_and_what_if_agrees_with_each_map(notebook):
    widget = notebook.run("w = rivals.contradicting(); w")
    expect(widget.locator(".ics-contradiction")).to_contain_text("LIME and SHAP contradict each other on “b”")
    marked = widget.locator("tr", has_text="b = 1").locator(".ics-opposed")
    expect(marked).to_have_text([re.compile("^\N{MINUS SIGN}"), re.compile(r"^\+")])
    button(widget, "What if").click()
    widget.get_by_role("switch", name=re.compile("^b:")).click()
    after, before = (widget.locator(f".ics-whatif {part} tr").first.locator("td") for part in ("tbody", "tfoot"))
    expect(after).to_have_count(3)
    falls = np.array(before.all_inner_texts(), float) - np.array(after.all_inner_texts(), float)
    assert np.sign(falls).tolist() == [-1, *np.sign(numbers(marked))]
    button(widget, "LIME", exact=True).click()
    expect(widget.locator(".ics-contradiction, .ics-opposed")).to_have_count(0)


def test_an_exported_sweep_has_its_curve_every_setting_and_whole_bars(browser, tmp_path):
    f, rows, options = cells.wide_table(2)
    swept = ics.revel.sweep(f, rows, evaluations=[60, 120, 480], repeats=3, **options)
    ics.RevelWidget(swept).save_html(tmp_path / "page.html")
    widget = offline(browser, tmp_path / "page.html", viewport={"width": 480, "height": 900})
    expect(widget.locator(".ics-sweep")).to_contain_text(swept.advice)
    x, y = np.array(
        [xy.split(",") for xy in widget.locator("[data-curve='LIME'] polyline").get_attribute("points").split()], float
    ).T
    lime = swept.summary.xs("LIME", level="method")
    assert np.corrcoef(x, np.log([60, 120, 480]))[0, 1] == pytest.approx(1)
    assert np.corrcoef(y, lime.robustness)[0, 1] == pytest.approx(-1)
    button(widget, "60", exact=True).click()
    button(widget, "All 2 examples").click()
    expect(widget.locator("[data-overall]")).to_have_count(2)
    assert vertices(widget, "LIME")[4] == pytest.approx(lime.robustness.iat[0], abs=1e-4)
    widget.locator("[data-example='0']").click()
    bars = widget.locator("[data-bar='SHAP']")
    choose(widget, "Class", "1")
    button(widget, "12 of 14 columns: show all").click()
    found = swept.attributions("SHAP", evaluations=60).iloc[0]
    expect(widget.locator("tr", has_text="income = 172,495.91").locator("[data-bar='SHAP']")).to_have_text(
        f"+{found.income:.2f}"
    )
    assert sorted(numbers(bars)) == pytest.approx(sorted(found), abs=1e-4)
    assert widget.page.evaluate("document.documentElement.scrollWidth") <= 480
    assert len(export(widget, "CSV").read_text().splitlines()) == 1 + 2 * len(swept.scores) + 14 * len(swept.cost)
    assert "Evaluations for one" in "".join(ElementTree.parse(export(widget, "SVG")).getroot().itertext())
    assert lab.serious_violations(widget.page, ".icswidget") == widget.page.errors == []


def test_the_fill_is_named_and_what_if_gives_the_mean_probability(notebook):
    widget = notebook.run("f, rows, options = wide_table(1); w = ics.compare(f, rows, **options); w")
    button(widget, "Settings").click()
    button(widget, "What if").click()
    expect(widget.locator(".ics-remarks")).to_contain_text("Fill: the average over the background's 40 items. LIME")
    widget.get_by_role("switch", name=re.compile("^town:")).click()
    logits = np.array(notebook.value("[f(rows.assign(town=town))[0] for town in ('north', 'south')]"))
    model, fitted = expit(logits).mean(), expit(logits.mean())
    line = widget.locator(".ics-whatif tbody tr", has_text="yes").locator("td")
    expect(line).to_have_text([f"{model:.3f}", f"{fitted:.3f}", re.compile("."), f"{fitted:.3f}"])
    assert lab.serious_violations(notebook.page, ".icswidget") == []
