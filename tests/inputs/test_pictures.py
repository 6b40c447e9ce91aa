"""Picture files read as the same pixels in any format, or are refused by name."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from icswidget.data.picture_checks import check_pictures
from icswidget.data.pictures import PictureBytes, read_picture
from icswidget.models.reading import as_dataset
from icswidget.support import limits
from tests import kit

COLOUR = kit.pictures(1, 0, 0, size=(12, 9))[0]
GREY = COLOUR.convert("L")


def saved(picture, kind, **options):
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return PictureBytes(f"a.{kind}", stream.getvalue())


def read(file):
    check_pictures([file], ["it"], "the test", as_stored=False)
    return np.asarray(read_picture(file)).astype(int)


@pytest.mark.parametrize(
    ("mode", "kind"), [("RGB", k) for k in ("png", "bmp", "tiff", "ppm", "webp")] + [("RGBA", "png"), ("CMYK", "tiff")]
)
def test_formats_and_modes_read_alike(mode, kind):
    assert (read(saved(COLOUR.convert(mode), kind, lossless=True)) == np.asarray(COLOUR)).all()


@pytest.mark.parametrize(
    ("picture", "kind"),
    [
        (GREY.convert("LA"), "png"),
        (GREY.convert("P"), "gif"),
        (Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "png"),
        (Image.fromarray(np.asarray(GREY).astype(np.int32) * 257), "ppm"),
        (Image.fromarray(np.asarray(GREY).astype(np.float32) / 255), "tiff"),
    ],
)
def test_bit_depths_read_alike(picture, kind):
    assert (read(saved(picture, kind)) == np.asarray(GREY)[..., None]).all()


@pytest.mark.parametrize("kind", ["png", "tiff"])
def test_the_orientation_tag_is_obeyed(kind):
    tag = Image.Exif()
    tag[274] = 6
    assert (read(saved(COLOUR.rotate(90, expand=True), kind, exif=tag)) == np.asarray(COLOUR)).all()


def test_transparency_is_laid_over_white():
    pixels = np.array([[[9, 9, 9, 0], [0, 0, 0, 128], [9, 9, 9, 255]]], dtype=np.uint8)
    assert read(saved(Image.fromarray(pixels), "png"))[0, :, 0].tolist() == [255, 127, 9]


def test_the_exif_set_stands_upright(shared_data):
    source = as_dataset(shared_data / "formats/exif", "exif")
    small = [np.asarray(source.load(i).resize((20, 30))).astype(int) for i in range(len(source))]
    assert len(small) == 8
    assert max(np.abs(picture - small[0]).mean() for picture in small) < 3


def test_pngsuite(shared_data):
    folder = shared_data / "formats/pngsuite"
    found = {path.stem: read(path) for path in folder.glob("*.png")}
    for name in (name for name in found if name.startswith("basn")):
        assert (found[name] == found[name.replace("basn", "basi")]).all()
    assert 0.2 < found["basn0g16"].mean() / 255 < 0.8  # clipped at 255, it would be white
    for name in (name for name in found if name.startswith("tb")):
        assert (found[name][0, 0] == 255).all(), name


def test_clutter_is_passed_over_and_order_is_by_name(tmp_path):
    for name in ("b.PNG", "a é.jpeg", "sub/c.png", ".ipynb_checkpoints/x.png", "__MACOSX/y.png", "download"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        COLOUR.save(tmp_path / name, "png")
    for name in (".DS_Store", "Thumbs.db", "._b.PNG", "notes.txt", "b.PNG~", "README"):
        (tmp_path / name).write_text("not a picture")
    assert as_dataset(tmp_path, "folder").names == ["a é.jpeg", "b.PNG", "download", "sub/c.png"]


@pytest.mark.parametrize("kind", ["png", "jpeg"])
def test_a_cut_off_picture_is_refused_before_the_model_runs(tmp_path, kind):
    folder = kit.save_folder(tmp_path / "c", kit.pictures(12, 1))
    data = saved(kit.pictures(1, 0, size=(64, 64))[0], kind).data
    (folder / f"half.{kind}").write_bytes(data[: len(data) // 2])
    model = kit.skip()
    rows = kit.count_rows(model.stem)
    with pytest.raises(ValueError, match=f"half.{kind} is damaged"):
        kit.explainer(model, {"c": folder}, preprocess=kit.to_tensor)
    assert not rows


def test_a_huge_picture_is_refused_with_the_figure(monkeypatch):
    monkeypatch.setattr(limits, "PIXELS", 100)
    with pytest.raises(ValueError, match="12 x 9 pixels, over the limit of 100"):
        read(saved(COLOUR, "png"))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(["png", "jpeg", "gif", "bmp", "tiff", "webp"]), st.data())
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_picture_gives_a_picture_or_a_clear_error(kind, data):
    content = bytearray(saved(COLOUR, kind).data)
    for _ in range(data.draw(st.integers(1, 4))):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    try:
        assert (
            read_picture(PictureBytes("hurt.bin", bytes(content[: data.draw(st.integers(0, 2 * len(content)))]))).mode
            == "RGB"
        )
    except ValueError as error:
        assert "hurt.bin" in str(error)
