"""Pictures whose colour gives their class, a model that reads it, and the ways in which people hold such data."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import Dataset

import icswidget as ics

FRUIT = ["plum", "apple", "lime", "cherry", "fig"]  # in the model's order, which is not alphabetical
COLOURS = torch.tensor([[0.7, 0.2, 0.2], [0.2, 0.7, 0.2], [0.2, 0.2, 0.7], [0.7, 0.7, 0.2], [0.2, 0.7, 0.7]])
GREY = {"colour": ics.edits.Greyscale()}


def model(classes=3, order=None, corner=0.0, sure=60.0):
    """Output i is the colour `order[i]`. A white top left corner adds about `corner` to the first logit."""
    colours = COLOURS[list(order or range(classes))]
    net = nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Identity(), nn.Linear(12, len(colours)))
    weight = torch.zeros(len(colours), 3, 4)
    weight[:, :, 3] = sure * colours
    weight[0, :, 0] += corner / 1.5
    net[3].weight.data, net[3].bias.data = weight.flatten(1), -sure * colours.square().sum(1) / 2
    net[3].bias.data[0] -= corner
    return net.eval()


def pictures(labels, seed=0, marked=None):
    """Every eighth picture has the colour of the next class, so the model is wrong on it."""
    rng, classes = np.random.default_rng(seed), max(labels) + 1
    shown = [(label + 1) % classes if place % 8 == 7 else label for place, label in enumerate(labels)]
    values = COLOURS[shown].numpy()[:, None, None] + rng.normal(0, 0.08, (len(labels), 8, 8, 3))
    values[:, :4, :4] = rng.normal(0.5, 0.05, (len(labels), 4, 4, 3))
    if marked is not None:
        values[np.asarray(marked, bool), :4, :4] = 1
    return [Image.fromarray(picture) for picture in (255 * values.clip(0, 1)).astype(np.uint8)]


def to_tensor(picture):
    return torch.tensor(np.array(picture)).permute(2, 0, 1) / 255


def probabilities(net, images):
    with torch.no_grad():
        return net(torch.stack([to_tensor(image) for image in images])).softmax(1).numpy()


def accuracy(net, images, labels):
    return float(np.mean(probabilities(net, images).argmax(1) == np.asarray(labels)))


def save(root, images, names):
    for image, name in zip(images, names, strict=True):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(root / name)
    return root


def in_folders(root, images, folders):
    return save(root, images, [f"{folder}/{place:03}.png" for place, folder in enumerate(folders)])


class Folders(Dataset):
    """It has the attributes of torchvision's ImageFolder, and numbers its classes alphabetically."""

    def __init__(self, root, transform=to_tensor, target_transform=None):
        self.transform, self.target_transform = transform, target_transform
        self.classes = sorted(path.name for path in Path(root).iterdir())
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}
        self.samples = [(str(file), self.class_to_idx[file.parent.name]) for file in sorted(Path(root).glob("*/*"))]

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        file, number = self.samples[index]
        picture = Image.open(file).convert("RGB")
        label = self.target_transform(number) if self.target_transform else number
        return (self.transform(picture) if self.transform else picture), label


def audit(net, examples, concepts=GREY, **options):
    return ics.audit(net, examples, concepts, **{"progress": False, **options}).result


def audited_accuracy(result):
    return result.accuracy["right"].sum() / result.accuracy["examples"].sum()
