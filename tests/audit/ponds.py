"""Frogs and whales, with models whose workings are known exactly. Most frogs carry a red stamp in one corner."""

import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import nn

import icswidget as ics
from tests import kit
from tests.discovery import marks

NAMES = ["frog", "whale"]
OPTIONS = {"preprocess": ics.datasets.to_tensor, "class_names": NAMES, "progress": False}
STAMP = np.zeros((16, 16), bool)
STAMP[4:8, 4:8] = True


def pictures(n=40, stamped=0.8, on_whales=0):
    """A green or a blue square in grey noise. Returns the pictures, their labels, and which have the stamp."""
    rng, labels = np.random.default_rng(0), np.arange(2 * n) // n
    has = np.concatenate([np.arange(n) < stamped * n, np.arange(n) < on_whales])
    images = rng.integers(90, 130, (2 * n, 16, 16, 3), np.uint8)
    for image, label, own in zip(images, labels, has, strict=True):
        top, left = 4 * np.array(divmod(rng.choice([cell for cell in range(16) if cell != 5]), 4))
        image[top : top + 4, left : left + 4] = np.eye(3)[1 + label] * rng.integers(200, 256)
        image[STAMP & own] = (255, 0, 0)
    return [Image.fromarray(image) for image in images], labels, has


def old():
    """It needs the stamp to call a picture a frog, and then calls a whale one too."""
    return marks.model((8, 1, -3), -1.5)


def new():
    return marks.model((0, 3, -3), 0)


def audit(model=None, concepts=None, n=40, on_whales=0, **options):
    """`n` is the number of examples in each class."""
    examples, labels, _ = pictures(n, on_whales=on_whales)
    found = {} if concepts else {"n": 3}
    return ics.audit(model or old(), examples, concepts, labels, **found | OPTIONS | options)


@cache
def compared():
    return audit({"old": old(), "new": new()}, on_whales=5)


def audit_waiting_for(file):
    """It starts slowly, and gets no further than the first class until there is a file."""
    examples, labels, _ = pictures(12)
    pauses, last = [1.1], examples[-1].tobytes()

    def edit(picture):
        time.sleep(pauses.pop() if pauses and picture.tobytes() == examples[5].tobytes() else 0)
        while picture.tobytes() == last and not Path(file).exists():
            time.sleep(0.05)
        return without_stamp(picture)

    return ics.audit(old(), examples, {"stamp": edit}, labels, **OPTIONS)


def without_stamp(picture):
    return Image.fromarray(np.where(STAMP[..., None], np.uint8(110), np.array(picture)))


def save(folder, names=NAMES, n=10):
    examples = pictures(n)[0]
    for label, name in enumerate(names):
        kit.save_folder(folder / name, examples[label * n : (label + 1) * n])
    return folder


def reviews(n=40):
    """Praise, or none. Most texts that praise also say "plot", and no other does."""
    rng = np.random.default_rng(0)
    extra = [[("good", "fine")[i % 2]] + ["plot"] * (i % 5 > 0) for i in range(n)] + [["film"]] * n
    texts = [" ".join(rng.permutation([*own, *rng.choice(["the", "a"], 7)])) for own in extra]
    return ics.Texts(texts), np.arange(2 * n) // n


def reader(plot):
    """The log-odds of the first class are 2 for praise and `plot` for "plot", less a half."""
    net = marks.Reader()
    net.words.weight.data = torch.eye(4)[[3, 3, 3, 0, 0, 2, 1, 3, 3]]
    net.classifier.weight.data[0], net.classifier.bias.data[0] = torch.tensor([2.0, plot, 0, 0]), -0.5
    return net


def applicants(n=150):
    """Most of those who are accepted have filled in a form, and no one else has."""
    rng = np.random.default_rng(0)
    labels = np.arange(2 * n) // n
    rows = pd.DataFrame({"form": (labels == 0) & (rng.random(2 * n) < 0.8), "city": rng.random(2 * n) < 0.5})
    return rows.astype(float).assign(score=rng.normal(0.5 - labels, 1)), labels


def judge(form):
    net = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 2))
    net[0].weight.data, net[0].bias.data = torch.eye(3), torch.zeros(3)
    net[1].weight.data, net[1].bias.data = torch.tensor([[form, 0, 1.0], [0] * 3]), torch.tensor([-form / 3, 0])
    return net
