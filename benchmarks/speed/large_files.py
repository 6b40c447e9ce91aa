"""An audit of 12-megapixel photographs with a tiny model, beside reading the files once."""

import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import nn

import icswidget as ics
from benchmarks.report import data_folder, hardware, publish, table
from benchmarks.speed.timing import alone, timed
from icswidget.data import pictures
from icswidget.datasets.training import train

CLASSES, EACH, SIZE = 3, 40, (4000, 3000)


def preprocess(picture):
    return ics.datasets.to_tensor(picture.resize((64, 64)))


def photographs():
    """The first of Imagenette's classes, with all their files."""
    folders = sorted(path for path in data_folder("imagenette").iterdir() if path.is_dir())
    return [sorted(folder.glob("*.JPEG")) for folder in folders[:CLASSES]]


def write(folder):
    """Enlarged photographs, with grain, so that a file is about as large as a camera's."""
    grain = np.random.default_rng(0).integers(0, 12, (SIZE[1], SIZE[0], 1), np.uint8)
    for label, files in enumerate(photographs()):
        (folder / str(label)).mkdir()
        for file in files[:EACH]:
            large = np.asarray(ImageOps.fit(Image.open(file).convert("RGB"), SIZE)).clip(0, 243) + grain
            Image.fromarray(large).save(folder / str(label) / f"{file.stem}.jpg", quality=90)


def read(files):
    for file in files:
        Image.open(file).convert("RGB")


def tiny_model():
    def build():
        blocks = [(nn.Conv2d(a, b, 3, 2, 1), nn.ReLU()) for a, b in ((3, 8), (8, 16), (16, 32))]
        return nn.Sequential(*sum(blocks, ()), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, CLASSES))

    by_class = photographs()
    inputs = torch.stack([preprocess(Image.open(file).convert("RGB")) for of_class in by_class for file in of_class])
    labels = torch.tensor([label for label, of_class in enumerate(by_class) for _ in of_class])
    return train(build, inputs, labels, 40, 1e-2, 0)


def job(folder):
    """The seconds of reading, before and after, and of the audit, and how often it decodes a file."""
    model, files = tiny_model(), sorted(Path(folder).glob("*/*.jpg"))
    before = timed(lambda: read(files))[0]
    options = {"preprocess": preprocess, "progress": False}
    with mock.patch.object(pictures, "read_picture", side_effect=pictures.read_picture) as decoding:
        seconds, _ = timed(lambda: ics.audit(model, folder, **options))
    after = timed(lambda: read(files))[0]
    return len(files), (before + after) / 2, seconds, decoding.call_count


def main():
    if not data_folder("imagenette"):
        return
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
        (count, reading, seconds, decoded), peak = alone(__name__, folder)
    row = {
        "files of 12 megapixels": count,
        "decoding them once": f"{reading:.1f} s",
        "audit": f"{seconds:.1f} s",
        "times the decoding": f"**{seconds / reading:.1f}**",
        "decodings of a file": f"{decoded / count:.2f}",
        "peak GB": f"{peak:.2f}",
    }
    publish("performance.md", "audit-large", f"{table([row])}\n\nMeasured on {hardware()}.")
