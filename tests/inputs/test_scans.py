"""Pictures that 8-bit RGB cannot hold."""

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import icswidget as ics
from icswidget import edits, revel
from icswidget.data.pictures import read_picture
from tests import kit, nets

VALUES = np.random.default_rng(0).integers(0, 2**16, (8, 8), dtype=np.uint16)


def tiff(folder, values, **options):
    tifffile.imwrite(folder / "a.tif", values, **options)
    return folder / "a.tif"


def grey(path):
    return np.asarray(read_picture(path))[..., 0].astype(int)


def test_floats_run_from_0_to_1_whatever_their_own_range(tmp_path):
    values = np.float32([[0.2, 0.6, 1.0, 1.02]])
    with pytest.warns(UserWarning, match="cut off|reduced"):
        assert grey(tiff(tmp_path, values)).tolist() == [[51, 153, 255, 255]]
    for outside in (200 * values, (200 * values).astype(np.int32)):
        with pytest.raises(ValueError, match=r'a\.tif: its values run from 40 to 20\d, .*modality="scan"'):
            read_picture(tiff(tmp_path, outside))


def test_lost_depth_is_warned_of_and_white_is_zero_is_obeyed(tmp_path):
    with pytest.warns(UserWarning, match='16-bit picture is reduced to 8 bits. .*modality="scan"'):
        assert (grey(tiff(tmp_path, VALUES, photometric="miniswhite")) == 255 - (VALUES >> 8)).all()
    with pytest.raises(ValueError, match="nearly black"):
        read_picture(tiff(tmp_path, np.dstack([VALUES >> 4] * 3), photometric="rgb"))


def window(scan):
    return torch.tensor(np.array(scan, np.float32))[None] / 20_000 - 1


@pytest.mark.parametrize("form", ["png", "folder", "big-endian", "floats", "pillow", "array", "tensor"])
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_scan_reaches_preprocess_with_its_stored_values(tmp_path, form):
    model, x = nets.convolving(2, 1), window(VALUES)[None]
    examples = {
        "png": lambda: kit.save_folder(tmp_path / "s", [Image.fromarray(VALUES)]) / "00.png",
        "folder": lambda: kit.save_folder(tmp_path / "s", [Image.fromarray(VALUES)]),
        "big-endian": lambda: tiff(tmp_path, VALUES, byteorder=">"),
        "floats": lambda: tiff(tmp_path, VALUES.astype(np.float32)),
        "pillow": lambda: [Image.fromarray(VALUES)],
        "array": lambda: VALUES[None],
        "tensor": lambda: torch.from_numpy(VALUES)[None],
    }[form]()
    preprocess = (lambda scan: window(scan.numpy())) if form == "tensor" else window
    options = {"preprocess": preprocess, "modality": None if form in ("array", "tensor") else "scan"}

    def value(mask):
        return model(torch.where(mask.reshape(2, 2).kron(torch.ones(4, 4, dtype=torch.bool)), x, x.mean()))

    kit.assert_shapley(kit.exact_shap(model, examples, features=revel.Grid(2), fill="mean", **options), value, 4)
    found = ics.intervene(model, examples, {"corner": edits.Cover((0, 0, 3, 2), 60_000)}, 1, progress=False, **options)
    x[..., :2, :3] = 2
    kit.assert_near(found.local.probability_edited, model(x).softmax(1)[:, 1].detach(), 1e-5)


def test_concepts_of_scans_are_saved_and_equal_those_of_their_tensors(tmp_path):
    model, scans = nets.convolving(2, 1), np.random.default_rng(0).integers(-1000, 3000, (40, 8, 8), dtype=np.int16)
    scans[:14] += 2000
    tensors = torch.stack(list(map(window, scans)))
    kit.explainer(model, {"dense": scans[:14]}, negatives=scans[14:], preprocess=window).save(tmp_path / "e")
    found = ics.ConceptExplainer.load(tmp_path / "e", model, window).explain(scans[:3], baseline=scans[20:21])
    plain = kit.explainer(model, {"dense": tensors[:14]}, negatives=tensors[14:])
    kit.assert_same(found, plain.explain(tensors[:3], baseline=tensors[20:21]))


def planes(values):
    return torch.tensor(np.array(values)).movedim(-1, 0) / 64 - 1


@pytest.mark.parametrize(("axes", "shape"), [(2, (8, 8, 4)), (2, (8, 8, 2)), (2, (8, 8, 6)), (3, (4, 8, 8, 3))])
def test_every_channel_and_frame_of_bytes_reaches_a_model_that_takes_them(axes, shape):
    model, x = nets.convolving(axes, shape[-1]), np.random.default_rng(0).integers(0, 256, (1, *shape), dtype=np.uint8)
    expected = [model(planes(x[0])[None]).softmax(1).max().item()]
    for examples in (x, [Image.fromarray(x[0])]) if shape[-1] == 4 else (x,):
        found = kit.exact_shap(model, examples, preprocess=planes, features=revel.Grid(2))
        kit.assert_near(found.examples.probability, expected, 1e-5)


def test_a_fourth_channel_that_may_be_transparency_is_refused():
    x = np.random.default_rng(0).integers(0, 256, (1, 8, 8, 4), dtype=np.uint8)
    with pytest.raises(ValueError, match=r'could be transparency.*modality="scan"'):
        kit.exact_shap(kit.skip(), x, preprocess=planes, features=revel.Grid(2))
