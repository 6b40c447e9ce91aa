import re
from itertools import product

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.special import expit, logit, softmax

from tests.browser import lab
from tests.browser.test_concepts import button, choose

METRICS = "w.result.summary.iloc[:, :5].astype(object).where(lambda t: t.notna(), None)"


def vertices(widget, method):
    """The values that a method's markers stand at, measured against the innermost and outermost rings."""
    return widget.evaluate(
        """(root, method) => {
            const web = root.querySelector(".ics-web");
            const rings = [...web.querySelectorAll(":scope > .ics-ring")].map((ring) => -ring.getBBox().y);
            const [inner, outer] = [Math.min(...rings), Math.max(...rings)];
            const floors = web.dataset.floors.split(" ").map(Number);
            const values = Array(5).fill(null);
            for (const marker of web.querySelectorAll(`[data-method="${method}"] [data-axis] path`)) {
                const { e, f } = marker.transform.baseVal[0].matrix;
                const axis = Math.round((Math.atan2(e, -f) / (2 * Math.PI)) * 5 + 5) % 5;
                values[axis] = floors[axis] + ((1 - floors[axis]) * (Math.hypot(e, f) - inner)) / (outer - inner);
            }
            return values;
        }""",
        method,
    )


def assert_radar(notebook, widget):
    for method, expected in notebook.value(f"{METRICS}.T.to_dict('list')").items():
        assert vertices(widget, method) == pytest.approx(expected, abs=1e-4)


def test_the_radar_matches_python_and_its_legend_toggles(notebook):
    widget = notebook.run("w = revel_widget(); w")
    assert_radar(notebook, widget)
    button(widget, "Zoom").click()
    assert_radar(notebook, widget)
    expect(widget.locator(".ics-spoke-note").first).to_have_text(re.compile(r"from 0\.\d"))
    button(widget, "LIME", exact=True).click()
    expect(widget.locator("[data-method], [data-explanation]")).to_have_count(2)
    expect(widget.locator("[data-method='SHAP']")).to_be_visible()
    button(widget, "Scores").click()
    button(widget, "Robustness").focus()
    expect(widget.locator(".ics-meaning")).to_contain_text("other random draws")


def test_negative_and_missing_values_are_drawn_as_they_are(notebook):
    widget = notebook.run(
        "class Fickle:\n"
        "    sign = 1\n"
        "    def explain(self, f, features, evaluations, seed):\n"
        "        self.sign *= -1\n"
        "        return self.sign * np.tile([1e-3, 0, -1e-3], (features, 1)), 5 * f(np.ones(features))[0]\n"
        "w = revel_widget(methods=[Fickle()], repeats=2); w"
    )
    assert_radar(notebook, widget)
    drawn = vertices(widget, "Fickle")
    assert drawn[2] is None
    assert drawn[4] < -0.5
    button(widget, "Scores").click()
    expect(widget).to_contain_text("the explanation never changes class")


def test_heat_maps_prescriptions_and_what_if(notebook):
    widget = notebook.run("w = revel_widget(); w")
    importances, effects = [], []
    for method in ("LIME", "SHAP"):
        notebook.python(f"gs = [w.result.explanation(0, {method!r}, k) for k in range(5)]")
        importances.append(notebook.value("np.mean([g.importance for g in gs], 0).tolist()"))
        masks = "np.vstack([np.ones(9), 1 - np.eye(9)])"
        whole, *without = logit(softmax(notebook.value(f"np.mean([g({masks}) for g in gs], 0).tolist()"), axis=1))
        effects.append(whole - without)
    modes = ("REVEL importance", np.array(importances), 3), ("Heat maps", np.array(effects), 5)
    for (mode, values, digits), target in product(modes, (1, 2)):
        button(widget, mode).click()
        choose(widget, "Class", str(target))
        largest = np.abs(values[..., target]).max()
        expected = values[..., target].ravel() / largest
        cells = widget.locator("[data-heat]")
        expect(cells.first).to_have_attribute("data-heat", f"{round(expected[0], digits):g}")
        assert cells.evaluate_all("(all) => all.map((cell) => Number(cell.dataset.heat))") == pytest.approx(
            expected, abs=1e-3
        )
    assert float(widget.locator(".ics-colour-bar").get_attribute("data-scale")) == pytest.approx(largest, rel=1e-4)
    button(widget, "What if").click()
    widget.get_by_label("Feature 0").focus()
    for key in ("ArrowDown", "ArrowRight", "Space"):
        notebook.page.keyboard.press(key)
    expect(widget.get_by_label("Feature 4")).to_have_attribute("aria-checked", "false")
    notebook.python("x = kit.to_tensor(kit.pictures(1, 7, 0)[0]); x[:, 3:6, 3:6] = 128 / 64 - 1")
    real = notebook.value("model()(x[None]).softmax(1)[0, 2].item()")
    guess = softmax(notebook.value("np.mean([g(np.arange(9) != 4) for g in gs], 0).tolist()"))[2]
    expect(widget.locator(".ics-whatif tbody tr").first.locator("td")).to_have_text(
        [f"{real:.3f}", re.compile("."), f"{guess:.3f}"]
    )
    button(widget, "To change the class").click()
    expect(widget.locator("[data-prescription='SHAP']")).to_have_text(
        re.compile("promises .* The model says|No prescription")
    )


def test_cancel_a_long_run_and_start_another(notebook):
    widget = notebook.run("w = revel_widget(2, batch_size=8); pace['delay'] = 0.01; w")
    button(widget, "Settings").click()
    widget.get_by_label("Evaluations").fill("1.5")
    expect(widget.get_by_role("alert")).to_have_text("evaluations must be a whole number, not 1.5.")
    choose(widget, "Features", "Grid(8)")
    widget.get_by_label("Evaluations").fill("64")
    expect(widget.get_by_role("alert")).to_contain_text("must be above 64")
    widget.get_by_label("Evaluations").fill("500")
    button(widget, re.compile(r"Run this example \(about")).click()
    expect(widget.locator(".ics-method-verdict")).to_contain_text(re.compile("Filling in: [1-4] of 5"))
    expect(widget.locator("[data-explanation='LIME'] [data-heat]")).to_have_count(64)
    button(widget, "Cancel").click()
    expect(widget.locator("[data-explanation='LIME'] [data-heat]")).to_have_count(9)
    choose(widget, "Features", "Grid(2)")
    widget.get_by_label("RevelLime").check()
    widget.get_by_label("Sigma").fill("1.5")
    button(widget, "All 2 examples", exact=True).click()
    button(widget, "Run 2 examples").click()
    expect(widget.locator("[data-method='RevelLime(1.5)']")).to_be_visible()
    expect(widget.locator(".ics-method-verdict")).to_contain_text("Over 2 examples")
    notebook.becomes("[w.example, w.result.settings['features'], len(w.result.scores)]", [None, "Grid(2)", 30])
    assert_radar(notebook, widget)


def test_the_first_repeat_is_drawn_while_the_cell_runs(notebook, tmp_path):
    file = tmp_path / "go on"
    widget = notebook.start(f"w = revel_widget(methods=[Held({str(file)!r})]); rows = len(w.result.scores); w")
    try:
        expect(widget.locator(".ics-method-verdict")).to_have_text("Filling in: 1 of 5 repeats.")
        expect(widget.locator("[data-explanation='Held'] [data-heat]")).to_have_count(9)
        expect(widget.locator("[data-method='Held']")).to_be_visible()
    finally:
        file.touch()
    assert notebook.value("rows") == 5
    expect(button(widget, "Settings")).to_be_visible()
    expect(widget).to_have_count(1)
    expect(widget).not_to_contain_text("Filling in")
    assert_radar(notebook, widget)
    outputs = notebook.page.evaluate("jupyterapp.shell.currentWidget.content.widgets[0].model.toJSON().outputs")
    assert sum(bool(output.get("data")) for output in outputs) == 1


def test_a_large_model_is_offered_a_finer_grid(notebook):
    finer = re.compile(r"Refine: 6 . 6 \(about ")
    widget = notebook.run(
        "large = nn.Sequential(kit.Costly(2e9, 2000), model())\n"
        "w = revel_widget(net=large, features=None, evaluations=None, repeats=2); w"
    )
    expect(widget.locator("[data-explanation='LIME'] [data-heat]")).to_have_count(9)
    button(widget, finer).click()
    expect(widget.locator("[data-explanation='LIME'] [data-heat]")).to_have_count(36)
    notebook.becomes("w.result.settings['features']", "Grid(6)")
    expect(widget.locator(".ics-method-verdict")).not_to_contain_text("Filling in")
    expect(button(widget, finer)).to_have_count(0)


def test_text_shows_as_words_and_tables_as_bars(notebook):
    widgets = notebook.run("display(*text_widgets(), *table_widgets())")
    expect(widgets).to_have_count(4)
    widgets.nth(0).locator("[data-example='0']").click()
    button(widgets.nth(0), "ICS", exact=True).click()
    for words in (widgets.nth(0), widgets.nth(1).locator("[data-explanation='SHAP']")):
        expect(words.locator(".ics-word")).to_have_text(["a", "very", "good", "film"])
    widgets.nth(0).get_by_label("A new example").fill("good plot")
    widgets.nth(0).get_by_label("A new example").press("Enter")
    expect(widgets.nth(0).locator(".ics-word")).to_have_text(["good", "plot"])
    expect(widgets.nth(2).locator("dt")).to_have_text(["height", "width", "$x$"])
    expect(widgets.nth(3).locator("[data-bar='LIME']")).to_have_count(3)
    for widget in (widgets.nth(1), widgets.nth(3)):
        button(widget, "What if").click()
        widget.get_by_role("switch").first.click()
        expect(widget.locator(".ics-whatif tbody tr")).to_have_count(2)


def test_a_long_text_has_ranked_words_and_a_short_way_to_the_one_to_remove(notebook):
    widget = notebook.run("w = long_text_widget(); w")
    expect(widget.locator(".ics-weights tbody th").first).to_have_text("awful")
    expect(widget.locator("[data-explanation='SHAP'] .ics-word", has_text="awful")).to_be_in_viewport()
    button(widget, "To change the class").click()
    expect(widget.locator(".ics-explained-sentence")).to_contain_text("Remove “awful”")
    button(widget, "Heat maps").click()
    keyboard = notebook.page.keyboard
    widget.get_by_label("Class").focus()
    presses = 1
    for name in ("What if", "Switch off"):
        while notebook.page.evaluate("document.activeElement.textContent") != name and presses < 15:
            keyboard.press("Tab")
            presses += 1
        keyboard.press("Enter")
        presses += 1
        expect(widget.get_by_label("Strongest first")).to_be_visible()
    expect(widget.get_by_role("switch", name="awful")).to_have_attribute("aria-checked", "false")
    expect(widget.locator(".ics-whatif tbody tr").first.locator("td").first).to_have_text(f"{1 - expit(1):.3f}")
    assert presses <= 15
    assert lab.serious_violations(notebook.page) == []


def test_an_example_that_was_not_run_shows_no_verdict(notebook):
    widget = notebook.run("w = revel_widget(2, repeats=2); w")
    button(widget, "Settings").click()
    choose(widget, "Features", "Grid(2)")
    button(widget, "Run this example").click()
    expect(widget.locator("[data-explanation='LIME'] [data-heat]")).to_have_count(4)
    widget.locator("[data-example='1']").click()
    expect(widget).to_contain_text("This example has not been run")
    expect(widget.locator(".ics-method-verdict, .ics-radar")).to_have_count(0)
