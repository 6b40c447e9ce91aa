"""What should take the place of a covered region? Each fill is set against pictures whose truth is known exactly.

Something is put on a photograph, so the photograph without it is the truth. Heads are trained on ResNet-18.

Each column has 80 pictures of 128 pixels a side, and a ResNet-18 whose last layer was trained on 300 others. The cover
is made of whole cells of an 8 x 8 grid, as a found region is.

- For the three marks, the model tells streets from buildings, and in training 95% of the streets and 5% of the
  buildings had the mark. Every cell that the mark touches is covered, and the truth is the photograph without the mark.
- For the butterfly, the model tells two groups of species apart, which are pasted on forests and seas at random. The
  cells that are over a tenth butterfly are covered, and the truth is the scene without it.
- The last two columns cover a quarter of that picture beside the butterfly, or all but the butterfly's cells. The
  ground says nothing about the species, so the true effect is taken to be 0.

It needs the folders `scenes/` and `butterflies/` in $ICSWIDGET_DATA.
"""

from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import LogisticRegression
from torch.nn import functional

from benchmarks import zebra_data
from benchmarks.report import data_folder, publish, table
from icswidget.data.layouts.pictures import PictureLayout
from icswidget.interventions.imputers.covering import CoveringFill
from icswidget.interventions.imputers.mirror import mirrored

SIDE, CELL = 128, 16  # a cell is one position of the network's third stage
TRAINED, TESTED = 150, 40  # pictures of each class
TIE = 0.95  # the share of the first class that has the mark in training, and of the second that lacks it


def mean(planes, mask):
    return np.where(mask, planes[:, ~mask].mean(1)[:, None, None], planes)


def blur(planes, mask):
    return np.where(mask, gaussian_filter(planes, (0, SIDE / 12, SIDE / 12)), planes)


def push_pull(planes, mask):
    """Average what is known down a pyramid, and fill each level's holes from the level above."""

    def filled(sums, weights):
        if weights.min() > 0:
            return sums / weights
        coarse = filled(functional.avg_pool2d(sums, 2), functional.avg_pool2d(weights, 2))
        return sums + (1 - weights) * functional.interpolate(coarse, scale_factor=2, mode="bilinear")

    known = torch.from_numpy(~mask).float()[None, None]
    return filled(torch.from_numpy(planes) * known, known)[0].numpy()


def shifted(planes, mask):
    """Copy the rest by the shift that fills the most, with a preference for short ones, until nothing is left."""
    planes, empty = planes.copy(), mask.copy()
    steps = np.fft.fftfreq(2 * SIDE, 1 / (2 * SIDE)).astype(int)
    preference = 1 - np.hypot(2 * steps[:, None], steps).clip(0, 1.9 * SIDE) / (2 * SIDE)
    while empty.any():
        holes, known = (np.fft.rfft2(part, (2 * SIDE, 2 * SIDE)) for part in (empty, ~empty))
        gains = np.fft.irfft2(holes * known.conj()).round() * preference
        shift = steps[list(np.unravel_index(gains.argmax(), gains.shape))]
        copied = empty & np.roll(np.pad(~empty, (0, SIDE)), shift, (0, 1))[:SIDE, :SIDE]
        planes[:, copied] = np.roll(planes, shift, (1, 2))[:, copied]
        empty &= ~copied
    return planes


def default(planes, mask):
    values = CoveringFill().values(PictureLayout(torch.from_numpy(planes), (1, 2)), mask)
    return np.where(mask, values.numpy(), planes)


FILLS = {
    "the mean colour of the rest": mean,
    "a strong blur": blur,
    "smooth inpainting (push-pull)": push_pull,
    "shifted copies of the rest": shifted,
    "mirrored surroundings": mirrored,
    "the default": default,
}


def written(picture, words, at, size, colour):
    picture = picture.copy()
    ImageDraw.Draw(picture, "RGBA").text(at, words, fill=colour, font_size=size)
    return picture


def date(picture, rng):
    return written(picture, f"{rng.integers(10, 29)} {rng.integers(1, 13)} '98", (70, 113), 12, (255, 140, 0, 255))


def watermark(picture, rng):
    return written(picture, "snapbank", (rng.integers(2, 40), rng.integers(2, 100)), 19, (255, 255, 255, 180))


def bars(picture, rng):
    height = int(rng.integers(8, 14))
    barred = Image.new("RGB", picture.size)
    barred.paste(picture.crop((0, height, SIDE, SIDE - height)), (0, height))
    return barred


def with_butterfly(scene, file, rng):
    outline = Image.open(file.parents[2] / "masks" / file.parent.name / f"{file.stem}.png").convert("L")
    box = outline.getbbox()
    butterfly, outline = Image.open(file).convert("RGB").crop(box), outline.crop(box)
    butterfly.thumbnail((60, 60))
    scene = scene.copy()
    scene.paste(butterfly, tuple(rng.integers(8, SIDE - 68, 2).tolist()), outline.resize(butterfly.size))
    return scene


def cells_of(picture, truth, least=0.0):
    """The cells in which more than this share of the pixels differ."""
    differs = (np.array(picture) != np.array(truth)).any(2)
    return differs.reshape(SIDE // CELL, CELL, -1, CELL).mean((1, 3)) > least


def beside(taken, rng):
    """A smooth patch of a quarter of the cells, which has none of those that are taken."""
    heights = np.where(taken, -np.inf, gaussian_filter(rng.normal(size=taken.shape), 1.5))
    return heights > np.sort(heights, axis=None)[-taken.size // 4 - 1]


class Case(NamedTuple):
    head: LogisticRegression
    pictures: list
    cells: list
    truths: list  # the features of each picture without what its cells hold


class Features:
    def __init__(self):
        self.model, self.processor = zebra_data.pretrained("microsoft/resnet-18")

    @torch.no_grad()
    def __call__(self, pictures):
        parts = (pictures[start : start + 16] for start in range(0, len(pictures), 16))
        batches = (self.processor(images=part, do_resize=False, return_tensors="pt") for part in parts)
        return torch.cat([self.model.resnet(**batch).pooler_output.flatten(1) for batch in batches]).numpy()


def photographs(folder):
    files = zebra_data.shuffled(folder)[: TRAINED + TESTED]
    return [Image.open(file).convert("RGB").resize((SIDE, SIDE)) for file in files]


def head_on(features, labels):
    return LogisticRegression(C=0.02, max_iter=500).fit(features, labels)


LABELS = np.repeat([0, 1], TRAINED + TESTED)
TRAINING = np.tile(np.arange(TRAINED + TESTED) < TRAINED, 2)
TESTS = np.flatnonzero(~TRAINING)


def marks(features, scenes):
    """Streets against buildings, where the streets have a mark in training."""
    rng = np.random.default_rng(0)
    plain = photographs(scenes / "street") + photographs(scenes / "buildings")
    unmarked = features(plain)
    tied = np.flatnonzero(TRAINING & (rng.random(len(plain)) < np.where(LABELS == 0, TIE, 1 - TIE)))
    for name, mark in {"a date stamp": date, "a watermark": watermark, "black bars": bars}.items():
        seen = unmarked.copy()
        seen[tied] = features([mark(plain[index], rng) for index in tied])
        pictures = [mark(plain[index], rng) for index in TESTS]
        cells = [cells_of(picture, plain[index]) for picture, index in zip(pictures, TESTS, strict=True)]
        yield name, Case(head_on(seen[TRAINING], LABELS[TRAINING]), pictures, cells, unmarked[TESTS])


def butterflies(features, scenes, folder):
    """Two groups of species, each as often before a forest as before the sea."""
    rng = np.random.default_rng(0)
    species = sorted((folder / "images").iterdir())
    groups = [sorted(file for one in species[first::2] for file in one.iterdir()) for first in (0, 1)]
    files = [group[index] for group in groups for index in rng.permutation(len(group))[: TRAINED + TESTED]]
    places = photographs(scenes / "forest") + photographs(scenes / "sea")
    places = [places[index] for index in rng.permutation(len(places))]
    pictures = [with_butterfly(place, file, rng) for place, file in zip(places, files, strict=True)]
    seen = features(pictures)
    head = head_on(seen[TRAINING], LABELS[TRAINING])
    tested = [pictures[index] for index in TESTS]
    own = [cells_of(pictures[index], places[index], 0.1) for index in TESTS]
    yield "a butterfly", Case(head, tested, own, features([places[index] for index in TESTS]))
    others = [beside(cells_of(pictures[index], places[index]), rng) for index in TESTS]
    yield "some ground beside it", Case(head, tested, others, seen[TESTS])
    yield "all the ground", Case(head, tested, [~cells for cells in own], seen[TESTS])


def covered(picture, cells, fill):
    planes = np.array(picture, np.float32).transpose(2, 0, 1)
    filled = fill(planes, cells.repeat(CELL, 0).repeat(CELL, 1))
    return Image.fromarray(filled.transpose(1, 2, 0).round().clip(0, 255).astype(np.uint8))


def errors(features, case, fill):
    """Each picture's measured effect on the first class, less its true effect."""
    after = features([covered(*pair, fill) for pair in zip(case.pictures, case.cells, strict=True)])
    return case.head.predict_proba(case.truths)[:, 0] - case.head.predict_proba(after)[:, 0]


def main():
    scenes, folder = data_folder("scenes"), data_folder("butterflies")
    if not scenes or not folder:
        print("An experiment is skipped: ICSWIDGET_DATA does not hold the scenes and butterflies folders.")
        return
    features = Features()
    cases = dict([*marks(features, scenes), *butterflies(features, scenes, folder)])
    lines = []
    for name, fill in FILLS.items():
        by_case = {title: errors(features, case, fill) for title, case in cases.items()}
        line = {title: f"{np.abs(each).mean():.3f} ({each.mean():+.3f})" for title, each in by_case.items()}
        lines.append({"fill": name, **line, "all six": f"{np.abs(list(by_case.values())).mean():.3f}"})
    publish("validity.md", "fills", table(lines))
