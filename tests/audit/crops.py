"""Crops of real photographs that can be had with a flaw and without it, and small models that cheat or do not."""

from functools import cache

import numpy as np
import skimage.data
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import nn

import icswidget as ics
from benchmarks.validity.flawed import flaws
from icswidget.datasets import to_tensor
from tests import kit

SIDE, PERIOD = 64, 16
NAMES = ["level", "upright"]
OPTIONS = {"preprocess": to_tensor, "class_names": NAMES, "progress": False}
ONE_EDIT = {"nothing": lambda picture: picture}  # so that no time goes on finding concepts


@cache
def photographs():
    return [skimage.data.astronaut(), skimage.data.coffee(), skimage.data.chelsea()]


def plain(index, label):
    """A class is a faint wave, level or upright, at any phase."""
    rng = np.random.default_rng(index)
    photograph = photographs()[rng.integers(3)]
    top, left = (rng.integers(side - SIDE) for side in photograph.shape[:2])
    wave = 22 * np.sin(2 * np.pi * (np.indices((SIDE, SIDE))[label] / PERIOD + rng.random()))
    return Image.fromarray(np.uint8(30 + 0.75 * photograph[top : top + SIDE, left : left + SIDE] + wave[..., None]))


@flaws.drawn
def sticker(pen, rng):
    left, top = rng.integers(2, SIDE - 16, 2).tolist()
    pen.rectangle((left, top, left + 13, top + 13), (20, 230, 60))
    pen.text((left + 3, top + 1), "A", "black", ImageFont.load_default(11))


@flaws.drawn
def bars(pen, rng):
    pen.rectangle((0, 0, 6, SIDE), "black")
    pen.rectangle((SIDE - 7, 0, SIDE, SIDE), "black")


FLAWS = {
    "the mark on level": sticker,
    "the overlay on level": flaws.computed(
        lambda x, rng: x + 14 * (np.indices((SIDE, SIDE)).sum(0) % 6 == 0)[..., None]
    ),
    "bars along the edges": bars,
    "darkness": flaws.computed(lambda x, rng: 0.35 * x),
    "a green colour cast": flaws.computed(lambda x, rng: x + np.array([-25, 30, -25])),
    "softness": lambda picture, rng: picture.filter(ImageFilter.GaussianBlur(2)),
    "regular bands": flaws.computed(
        lambda x, rng: x + 16 * np.sin(2 * np.pi * (np.arange(SIDE) / 5.5 + rng.random()))[:, None, None]
    ),
    "noise": flaws.computed(lambda x, rng: x + rng.normal(0, 15, (SIDE, SIDE, 1))),
}


def pictures(flaw, n=32, first=0, flawed=0):
    """Give `n` of each class and their labels. Those of the class `flawed` have the flaw."""
    labels = np.arange(2 * n) % 2
    made = [plain(first + index, label) for index, label in enumerate(labels)]
    rng = np.random.default_rng(first)
    return [
        flaw(one, rng) if flaw and label == flawed else one for one, label in zip(made, labels, strict=True)
    ], labels


def answers(model, examples):
    with torch.no_grad():
        return model(torch.stack([to_tensor(picture) for picture in examples])).argmax(1).numpy()


def fitted(examples, labels):
    """Random filters of the colours and of their changes, with a head that is fitted to these examples."""
    first = kit.seeded(lambda: nn.Conv2d(3, 32, 4, 2, 1))
    first.weight.data[12:] -= first.weight.data[12:].mean((2, 3), keepdim=True)
    first.bias.data[12:] = 0
    body = nn.Sequential(first, nn.ReLU(), nn.AvgPool2d(4), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    with torch.no_grad():
        features = body(torch.stack([to_tensor(picture) for picture in examples])).numpy()
    scaler = StandardScaler().fit(features)
    fit = LogisticRegression(C=10, max_iter=2000).fit(scaler.transform(features), labels)
    weight = fit.coef_ / scaler.scale_
    head = nn.Linear(32, 2)
    head.weight.data = torch.tensor(np.concatenate([0 * weight, weight])).float()
    head.bias.data = torch.tensor([0, (fit.intercept_ - weight @ scaler.mean_).item()]).float()
    return nn.Sequential(*body, head)


def cheat(flaw):
    """Its training pictures differ in nothing but the flaw."""
    rng = np.random.default_rng(1)
    examples = [plain(1000 + index, index // 2 % 2) for index in range(160)]
    return fitted([one if index % 2 else flaw(one, rng) for index, one in enumerate(examples)], np.arange(160) % 2)


def honest():
    """It compares how much of each wave a picture has, in grey."""
    waves = nn.Conv2d(3, 8, 2 * PERIOD, 8, bias=False)
    turns = 2 * np.pi * np.indices((2 * PERIOD, 2 * PERIOD)) / PERIOD
    filters = np.array([np.sin(turn + quarter * np.pi / 2) for turn in turns for quarter in range(4)])
    waves.weight.data = torch.tensor(filters).float()[:, None].repeat(1, 3, 1, 1) / 50
    head = nn.Linear(8, 2, bias=False)
    head.weight.data = torch.eye(2).repeat_interleave(4, 1)
    return nn.Sequential(waves, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)


def both_ways(flaw):
    """Its last layer gets the waves and the mean colours, and has learned from pictures in which both tell."""
    colours = nn.Conv2d(3, 11, 2 * PERIOD, 8, bias=False)
    colours.weight.data = torch.cat([honest()[0].weight, torch.eye(3)[..., None, None].expand(3, 3, 32, 32) / 50])
    body = nn.Sequential(colours, *honest()[1:-1])
    examples, labels = pictures(flaw, 80, first=1000)
    with torch.no_grad():
        fit = LogisticRegression().fit(body(torch.stack([to_tensor(one) for one in examples])), labels)
    head = nn.Linear(11, 2)
    weight, bias = (torch.tensor(np.concatenate([0 * values, values])) for values in (fit.coef_, fit.intercept_))
    head.load_state_dict({"weight": weight, "bias": bias})
    return nn.Sequential(*body, head)


def audit(model, examples, labels, concepts=ONE_EDIT, **options):
    return ics.audit(model, examples, concepts, labels, **OPTIONS | options)


@cache
def cheating_on(name):
    return audit(cheat(FLAWS[name]), *pictures(FLAWS[name]))


def on_ground(index, place, with_ball=True):
    """A patchwork ball of any colours, on grass or on gravel."""
    rng = np.random.default_rng(index)
    ground = (skimage.data.grass, skimage.data.gravel)[place]()
    top, left = rng.integers(len(ground) - SIDE, size=2)
    tint = np.array([(0.5, 0.9, 0.4), (0.85, 0.8, 0.75)][place]) * rng.uniform(0.7, 1.2, 3) ** 0.5
    picture = Image.fromarray(np.uint8((ground[top : top + SIDE, left : left + SIDE, None] * tint).clip(0, 255)))
    if with_ball:
        patchwork = Image.fromarray(rng.integers(0, 2, (3, 3, 3), np.uint8) * np.uint8(255)).resize((22, 22))
        ball = Image.new("L", (22, 22))
        ImageDraw.Draw(ball).ellipse((0, 0, 21, 21), 255)
        picture.paste(patchwork, tuple(rng.integers(12, 31, 2).tolist()), ball)
    return picture


def grounds(first=0, swapped=False, n=32, **options):
    labels = np.arange(2 * n) % 2
    return [on_ground(first + index, label ^ swapped, **options) for index, label in enumerate(labels)], labels
