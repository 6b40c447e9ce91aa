"""Models whose workings are known exactly, and examples with marks in known places."""

import time
from itertools import takewhile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import nn

import icswidget as ics
from icswidget.cav import siglip
from tests import kit

RED, GREEN, BLUE = range(3)


def pictures(n, seed=0, colours=(RED, GREEN, BLUE)):
    """Grey noise with a square of each colour, in cells of a 4 x 4 grid. Returns them, and masks by colour."""
    rng = np.random.default_rng(seed)
    images, masks = rng.integers(90, 130, (n, 16, 16, 3), np.uint8), np.zeros((3, n, 16, 16), bool)
    for index in range(n):
        for colour, cell in zip(colours, rng.permutation(16), strict=False):
            masks[colour, index, cell // 4 * 4 : cell // 4 * 4 + 4, cell % 4 * 4 : cell % 4 * 4 + 4] = True
            images[index][masks[colour, index]] = np.eye(3)[colour] * rng.integers(200, 256)
    return [Image.fromarray(image) for image in images], masks


def model(weights=(5, 0, 0), bias=-2, purity=0):
    """It finds each colour, and grey, in each cell. The first class follows the colours by these weights.

    With some `purity`, it overlooks the mixed colours that a cell gets if it is covered between two different squares.
    """
    cells, classifier = nn.Conv2d(3, 4, 4, 4), nn.Linear(4, 2)
    detectors = torch.cat([2 * torch.eye(3) - 1, torch.ones(1, 3) * 3])
    cells.weight.data = detectors[:, :, None, None].repeat(1, 1, 4, 4) / 16
    cells.bias.data = torch.tensor([-purity] * 3 + [-3.2])
    classifier.weight.data, classifier.bias.data = (
        16 * torch.tensor([[*weights, 0.0], [0] * 4]),
        torch.tensor([bias, 0.0]),
    )
    return nn.Sequential(cells, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), classifier)


class Passes:
    """Counts what goes through one of these models, forwards and backwards."""

    def __init__(self, net):
        self.forward = kit.count_inputs(net[0])
        self.backward = kit.count_backward_rows(net[-1])

    def assert_frugal(self, pictures, most):
        """Three examples also serve to check the model and its gradient, however many there are."""
        counts = sorted(self.forward[ics.datasets.to_tensor(picture).numpy().tobytes()] for picture in pictures)
        assert set(counts[:-3]) == {1} and sum(counts[-3:]) <= 9
        assert self.forward.total() <= most
        assert sum(self.backward) <= 4


def waiting_for(file):
    """A model that starts slowly, and takes no picture with a flat grey patch until there is a file."""
    pauses = [1.1]

    def wait(x):
        time.sleep(pauses.pop() if pauses else 0)
        is_flat = (x[:, :, ::4, ::4] == x[:, :, 1::4, 2::4]) & (x[:, :, ::4, ::4] * 255 % 1 - 0.5).abs().lt(0.49)
        while is_flat.any() and len(x) > 3 and not Path(file).exists():
            time.sleep(0.05)
        return x

    return nn.Sequential(kit.Then(nn.Identity(), wait), model())


OPTIONS = {"preprocess": ics.datasets.to_tensor, "class_names": ["poppy", "other"], "target": 0, "progress": False}


def discover(examples=None, net=None, n=4, **options):
    return ics.discover(net or model(), pictures(40)[0] if examples is None else examples, n, **OPTIONS | options)


def widget(net=None, **options):
    return ics.explore(net or model(), pictures(40)[0], **{"n": 4, "bootstraps": 8} | OPTIONS | options)


def named(found, masks):
    """The concept whose regions are exactly these."""
    (name,) = (one for one in found if all((found.region(i, one) == mask).all() for i, mask in enumerate(masks)))
    return name


@torch.no_grad()
def probability(net, x):
    return net(x[None]).softmax(1)[0, 0].item()


def flat(x, mask):
    mask = torch.as_tensor(mask)
    return torch.where(mask, x[:, ~mask | mask.all()].mean(1).reshape(-1, *[1] * mask.ndim), x)


def image_in(line, at):
    """Where the mirror image of a masked place is, looking towards the start of the line. None if nothing is there."""
    edge = at
    while edge >= 0 and line[edge]:
        edge -= 1
    room = list(takewhile(lambda place: not line[place], range(edge, -1, -1)))
    return (room + room[::-1])[(at - edge - 1) % (2 * len(room))] if room else None


def images_in(line, at):
    """The images on both sides, of which one stands in for a missing other."""
    before, after = image_in(line, at), image_in(line[::-1], len(line) - 1 - at)
    places = [before] * (before is not None) + ([] if after is None else [len(line) - 1 - after])
    return (places * 2)[:2]


def mirrored(x, mask):
    """Pixel by pixel: the median of four mirror images and the mean of the rest."""
    x, empty = x.numpy().copy(), np.array(mask)
    mean = x[:, ~empty].mean(1)
    while empty.any():
        was = empty.copy()
        for row, column in np.argwhere(was):
            images = [x[:, row, place] for place in images_in(was[row], column)]
            images += [x[:, place, column] for place in images_in(was[:, column], row)]
            if images:
                x[:, row, column], empty[row, column] = np.median([*(images * 2)[:4], mean], 0), False
    return torch.from_numpy(x)


def covered(x, mask):
    """The default fill, by hand."""
    return mirrored(x, mask) if np.ndim(mask) == 2 and np.asarray(mask).mean() <= 0.75 else flat(x, mask)


WORDS = ["<pad>", "<s>", "</s>", "good", "fine", "film", "plot", "the", "a"]


def ids_of(text):
    return [WORDS.index(word) for word in text.split()]


def texts(n, seed=0, praise=True):
    rng = np.random.default_rng(seed)
    kinds = [WORDS[3:5]] * praise + [WORDS[5:7], WORDS[5:7], WORDS[7:], WORDS[7:], WORDS[7:]]
    return ics.Texts(" ".join(rng.permutation([rng.choice(kind) for kind in kinds])) for _ in range(n))


class Reader(nn.Module):
    """It knows praise, nouns and articles, and counts the praise."""

    def __init__(self):
        super().__init__()
        self.words, self.classifier = nn.Embedding(len(WORDS), 4), nn.Linear(4, 2)
        self.words.weight.data = torch.eye(4)[[3, 3, 3, 0, 0, 1, 1, 2, 2]]
        self.classifier.weight.data, self.classifier.bias.data = (
            torch.eye(2, 4) * torch.tensor([4, 0, 0, 0]),
            torch.tensor([-2.0, 0]),
        )

    def forward(self, input_ids):
        return self.classifier(self.words(input_ids).sum(1))


def rows(n=120):
    """The model reads `debt` alone, which a third of the rows have."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(0, 0.1, (n, 4)), columns=["age", "debt", "height", "rooms"])
    table.loc[::3, "debt"] += 1
    table.loc[1::3, "rooms"] += 1
    table.loc[2::3, "age"] += 1
    net = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2))
    net[0].weight.data, net[0].bias.data = torch.eye(4), torch.zeros(4)
    net[1].weight.data, net[1].bias.data = torch.tensor([[0, 4.0, 0, 0], [0] * 4]), torch.tensor([-2.0, 0])
    return net, table


class Colours:
    """In the place of SigLIP: it knows a word for red, one for green and one for blue."""

    def __init__(self, words):
        self.words = words

    def log_odds(self, pictures, captions, progress):
        pixels = [np.array(pictures.load(index), int) for index in range(len(pictures))]
        has = np.array([(2 * values - values.sum(2, keepdims=True) > 100).any((0, 1)) for values in pixels])
        known = np.array([[word in caption.replace(".", "").split() for caption in captions] for word in self.words])
        return np.where(has @ known, 0.0, -15.0)


class FirstThird:
    """In the place of SigLIP, for pictures that show nothing: the first third of them match any phrase."""

    def log_odds(self, pictures, captions, progress):
        matching = np.arange(len(pictures)) < len(pictures) / 3
        return np.where(matching, 0.0, -15.0)[:, None].repeat(len(captions), 1)


def encoder(stand_in):
    """Within it, phrases and suggested names download nothing."""
    return mock.patch.object(siglip, "siglip", lambda name: stand_in)


def release_encoder():
    siglip.siglip.cache_clear()


def colour_encoder(words=("red", "green", "blue")):
    return encoder(Colours(words))


def pool():
    """Twelve pictures with blue, and then twenty without."""
    return pictures(12, 5, [BLUE, GREEN])[0] + pictures(20, 6, [GREEN])[0]
