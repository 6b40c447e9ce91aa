"""The default fills take the evidence out, and the result says which was used."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

import icswidget as ics
from icswidget import revel
from tests import kit

RED, GREY = Image.new("RGB", (8, 8), (230, 20, 20)), Image.new("RGB", (8, 8), (128, 128, 128))
RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame({"sex": RNG.choice(["male", "female"], 3000, p=[0.65, 0.35]), "age": RNG.integers(1, 80, 3000)})
MAN = PEOPLE[PEOPLE.sex == "male"][:1]


def to_tensor(picture):
    return (ics.datasets.to_tensor(picture) - 0.4) / 0.25


def redness(x):
    return 3 * (x[:, 0] - x[:, 2]).flatten(1).mean(1) + x.flatten(1).mean(1)


def scores(*pictures):
    return redness(torch.stack([to_tensor(picture) for picture in pictures])).numpy()


class Both(nn.Module):
    def forward(self, image, row):
        return redness(image) + row.prod(1)


def survival(rows):
    return (-2.5 * (rows.sex == "male") * (rows.age > 12) - rows.age / 100).to_numpy()


def explained(model, examples, **options):
    return kit.exact_shap(model, examples, output="logits", **options)


def total(result):
    return result.attributions("SHAP").iloc[0].sum()


def page_of(result, tmp_path):
    ics.RevelWidget(result).save_html(tmp_path / "page.html")
    return (tmp_path / "page.html").read_text().partition('id="icswidget-snapshot"')[2]


def test_a_pictures_colour_is_removed_by_a_grey_that_went_through_preprocess(tmp_path):
    options = {"preprocess": to_tensor, "features": revel.Grid(2)}
    red, grey = scores(RED, GREY)
    result = explained(redness, RED, **options)
    assert total(result) == pytest.approx(red - grey, rel=1e-5)
    assert result.settings["fill"] == 128 and "Fill: a neutral grey (128)" in page_of(result, tmp_path)
    assert total(explained(redness, RED, fill=result.settings["fill"], **options)) == total(result)
    with pytest.warns(UserWarning, match="output is constant"):
        assert total(explained(redness, RED, fill="mean", **options)) == 0
    others = kit.pictures(3, 0)
    typical = scores(*others).mean()
    assert total(explained(redness, RED, background=others, **options)) == pytest.approx(red - typical, rel=1e-5)


def test_a_preprocess_that_standardises_each_picture_is_never_given_a_plain_one():
    def standardised(picture):
        x = ics.datasets.to_tensor(picture)
        return (x - x.mean()) / x.std()

    result = explained(redness, RED, preprocess=standardised, features=revel.Grid(2))
    assert total(result) == pytest.approx(redness(standardised(RED)[None]).item(), rel=1e-5)


@pytest.mark.parametrize(
    ("colour", "grey"), [((0.9, 0.1, 0.1), 0.5), ((1.8, -1.7, -1.4), 0), ((-2, -1.9, -0.3), 0), ((230, 20, 20), 128)]
)
@pytest.mark.parametrize("sides", [(4, 4), (2, 4, 4)])
def test_model_ready_pictures_and_volumes_get_the_grey_of_their_scale(colour, grey, sides):
    x = torch.tensor(colour, dtype=torch.float32).reshape(1, 3, *[1] * len(sides)).expand(1, 3, *sides)
    result = explained(redness, x, features=revel.Grid(2))
    assert total(result) == pytest.approx(redness(x).item() - grey, rel=1e-5)
    assert result.settings["fill"] == grey


def test_a_signals_level_is_removed():
    def level(x):
        return x.flatten(1).mean(1)

    assert total(explained(level, torch.full((1, 1, 32), 2.5), features=revel.Grid(4))) == pytest.approx(2.5)


def test_each_of_several_inputs_gets_its_own_default():
    rows = pd.DataFrame({"a": [2.0, 1.0, -1.0], "b": [3.0, 1.0, -1.0]})
    options = {"preprocess": {"image": to_tensor}, "features": revel.Grid(1), "background": {"row": rows[1:]}}
    result = explained(Both(), {"image": [RED], "row": rows[:1]}, **options)
    red, grey = scores(RED, GREY)
    kit.assert_near(result.attributions("SHAP").iloc[0], [red - grey, 2.5, 2.5], 1e-5)
    assert result.settings["fill"] == "image: 128.0, row: background"


def test_a_category_at_its_commonest_value_is_averaged_over_the_background():
    background = PEOPLE[:60]

    def value(mask):
        kept = {name: MAN[name].iat[0] for name, keep in zip(MAN, mask, strict=True) if keep}
        return survival(background.assign(**kept)).mean() * np.array([-0.5, 0.5])

    result = explained(survival, MAN, background=background)
    kit.assert_shapley(result, value, 2)
    assert result.attributions("SHAP").sex.iat[0] < -0.5 and result.settings["fill"] == "background"


def test_a_large_background_is_sampled_by_the_seed(tmp_path):
    first, again, other = (explained(survival, MAN, background=PEOPLE, seed=seed) for seed in (0, 0, 1))
    assert total(first) == total(again) != total(other)
    error = survival(PEOPLE).std() / 100**0.5
    assert total(first) == pytest.approx(survival(MAN)[0] - survival(PEOPLE).mean(), abs=3 * error)
    first.save(tmp_path / "saved.ics")
    assert "the average over 100 of the background's 3,000 items" in page_of(ics.load(tmp_path / "saved.ics"), tmp_path)


def test_a_bad_cell_is_refused_even_outside_the_sample():
    spoiled = PEOPLE.astype({"age": object})
    spoiled.loc[7, "age"] = "1,200"
    with pytest.raises(ValueError, match="row 7 of the column 'age'"):
        explained(survival, MAN, background=spoiled)


def test_a_refresh_samples_a_large_background_as_before():
    examples = MAN.copy()
    widget = ics.compare(survival, examples, background=PEOPLE, output="logits", repeats=1, progress=False)
    examples["age"] = 5
    widget.refresh()
    assert total(widget.result) == pytest.approx(total(explained(survival, examples, background=PEOPLE)))


def test_the_widget_says_that_lime_on_a_table_is_not_the_tabular_recipe(tmp_path):
    quick = {"output": "logits", "repeats": 1, "progress": False}
    on_table = revel.evaluate(survival, MAN, background=PEOPLE[:9], **quick)
    on_picture = revel.evaluate(redness, RED, preprocess=to_tensor, features=revel.Grid(2), **quick)
    assert "LimeTabularExplainer" in page_of(on_table, tmp_path)
    assert "LimeTabularExplainer" not in page_of(on_picture, tmp_path)


def test_a_fills_path_or_row_is_not_written_into_settings_or_pages(tmp_path):
    (folder := tmp_path / "private").mkdir()
    Image.new("RGB", (8, 8), "blue").save(path := str(folder / "fill.png"))
    options = {"preprocess": to_tensor, "features": revel.Grid(2)}
    for result, name in (
        (explained(redness, RED, fill=path, **options), "an input"),
        (explained(redness, RED, fill=folder / "fill.png", **options), "an input"),
        (explained(survival, MAN, fill={"sex": "female", "age": 3}), "an input"),
    ):
        result.save(tmp_path / "saved.ics")
        loaded = ics.load(tmp_path / "saved.ics")
        assert loaded.settings["fill"] == name and "private" not in page_of(loaded, tmp_path)
    example = {"image": [RED], "row": MAN[["age"]]}
    both = explained(Both(), example, fill={"image": path, "row": 0}, **options)
    assert both.settings["fill"] == "image: an input, row: 0.0"
