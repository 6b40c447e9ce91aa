import re

import pytest
from playwright.sync_api import expect

from tests.browser import lab
from tests.browser.test_concepts import add, button, row


def heat_of(scope):
    return [float(value) for value in scope.locator("[data-heat]").evaluate_all("all => all.map(e => e.dataset.heat)")]


def assert_model_says(notebook, widget, logits):
    """What if shows the model's own probabilities for this expression."""
    p = notebook.value(f"({logits}).softmax(1)[0].tolist()")
    for place in range(2):
        line = widget.locator(".ics-whatif tbody tr").nth(place)
        target = int(line.locator("th").inner_text().removeprefix("class "))
        expect(line.locator("b")).to_have_text(f"{p[target]:.3f}")


def exported(notebook, name):
    page = notebook.page.context.new_page()
    page.goto(
        notebook.value(
            f"{name}.save_html('{name}.html') or __import__('pathlib').Path('{name}.html').resolve().as_uri()"
        )
    )
    return page


@pytest.mark.parametrize("data", ["made up", "ecg200"])
def test_a_signal_goes_through_both_widgets_with_defaults(notebook, request, data):
    folder = request.getfixturevalue("shared_data").resolve() if data == "ecg200" else None
    train, test = (
        f"heartbeats({str(folder)!r}, {part!r})" if folder else f"made_up_beats({i})"
        for i, part in enumerate(["TRAIN", "TEST"])
    )
    notebook.python(f"net = trained_on_beats(*{train}); beats, labels = {test}; c, r = signal_widgets(net, beats)")
    assert notebook.value("(net(beats).argmax(1) == labels).float().mean().item()") >= 0.8
    notebook.python("x = beats[beats[:, 0, 30:48].mean(1).argsort(descending=True)[[25]]]")
    concepts, radar = (notebook.run("display(c, r)").nth(0), notebook.page.locator(".icswidget").nth(1))
    expect(concepts.locator(".ics-strip .ics-wave")).to_have_count(12)
    notebook.python("c.example = 0")
    button(concepts, "ICS", exact=True).click()
    row(concepts, "raised middle").click()
    expect(concepts.locator(".ics-example [data-heat]")).not_to_have_count(0)
    expected = notebook.value(
        "(lambda m: (m / abs(m).max()).tolist())(c.explainer.concept_map(x, 'raised middle', target=c.target))"
    )
    assert heat_of(concepts.locator(".ics-example")) == pytest.approx(expected, abs=0.011)
    add(concepts, "New edit")
    concepts.get_by_label("From point").fill("36")
    concepts.get_by_label("Up to point").fill("42")
    button(concepts, "Measure", exact=True).click()
    notebook.python("y = x.clone(); y[..., 36:42] = (x.sum() - x[..., 36:42].sum()) / 90")
    by_hand = notebook.value("[net(v).softmax(1)[0, c.target].item() for v in (x, y)]")
    expect(concepts.locator(".ics-headline b:last-child")).to_have_text([f"{p:.2f}" for p in by_hand])
    expect(concepts.locator(".ics-after .ics-former")).to_have_count(1)

    assert len(heat := heat_of(radar.locator("[data-explanation=SHAP]"))) == 16
    name, _, number = radar.locator("[data-explanation=SHAP] title").nth(6).text_content().partition(": ")
    wanted = notebook.value("r.result.attributions('SHAP', int(net(x).argmax()))['time 36 to 42'].iat[0].item()")
    assert (name, float(number.replace("\N{MINUS SIGN}", "-"))) == ("time 36 to 42", pytest.approx(wanted, abs=0.006))
    button(radar, "What if").click()
    radar.get_by_role("switch", name="Time 36 to 42").click()
    notebook.python("y[..., 36:42] = 0")
    assert_model_says(notebook, radar, "net(y)")
    assert lab.serious_violations(notebook.page) == []
    page = exported(notebook, "r")
    expect(page.locator("[data-explanation=SHAP] [data-heat]")).to_have_count(16)
    assert heat_of(page.locator("[data-explanation=SHAP]")) == heat
    page.close()


def test_a_volume_is_shown_slice_by_slice(notebook):
    notebook.python("net = nets.convolving(3, 1); c, r = volume_widgets(net)")
    radar = notebook.run("display(c, r)").nth(1)
    heat = notebook.value("front.state_of(r)['explained']['maps']['heat'][1]")
    radar.get_by_label("Slice").fill("9")
    expect(radar.get_by_text("slice 9 of")).to_be_visible()
    assert heat_of(radar.locator("[data-explanation=SHAP]")) == heat[4:]
    radar.get_by_label("Slice").fill("2")
    expect(radar.get_by_text("slice 2 of 0–11")).to_be_visible()  # noqa: RUF001
    assert heat_of(radar.locator("[data-explanation=SHAP]")) == heat[:4]
    button(radar, "What if").click()
    radar.get_by_label("Slice").last.fill("2")
    radar.get_by_role("switch", name="Feature 1").click()
    notebook.python("y = balls(1, 0); y[..., :6, :10, 10:] = 0")
    assert_model_says(notebook, radar, "net(y)")
    page = exported(notebook, "c")
    button(page, "ICS", exact=True).click()
    row(page.locator(".icswidget"), "ball").click()
    strongest = "c => Math.max(...c.getContext('2d').getImageData(0, 0, 20, 20).data.filter((_, i) => i % 4 === 3))"
    for place, holds in (("2", lambda alpha: alpha > 200), ("10", lambda alpha: alpha < 80)):
        page.get_by_label("Slice").fill(place)
        expect(page.get_by_text(f"slice {place} of")).to_be_visible()
        assert holds(page.locator(".ics-heat").evaluate(strongest))
    page.close()
    assert lab.serious_violations(notebook.page) == []


def test_several_inputs_are_shown_one_by_one(notebook):
    notebook.python("net = kit.seeded(nets.Clinic); c, r = several_widgets(net)")
    widgets = notebook.run("display(c, r)")
    concepts, radar = widgets.nth(0), widgets.nth(1)
    row(concepts, "age").locator(".ics-label").click()
    expect(concepts.locator(".ics-example dt")).to_have_text(["age", "weight"])
    expect(concepts.locator(".ics-example img")).to_have_count(1)
    expect(concepts.locator(".ics-after")).to_contain_text(re.compile("age: .* → 2"))
    expect(radar.locator("[data-input] > .ics-name")).to_have_text(["image", "row"])
    button(radar, "What if").click()
    radar.get_by_role("switch", name=re.compile("^weight")).click()
    notebook.python("v = visits(1, 0, 0); row = torch.tensor(v['row'].assign(weight=0.0).to_numpy()).float()")
    assert_model_says(notebook, radar, "net(kit.to_tensor(v['image'][0])[None], row)")
