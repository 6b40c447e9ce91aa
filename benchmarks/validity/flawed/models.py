"""Pretrained networks with a new head, which is refitted alone or fine-tuned with the rest."""

import copy
from functools import cache

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from benchmarks.validity.flawed.flaws import SIDE

MEAN, SPREAD = (torch.tensor(values)[:, None, None] for values in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
BACKBONES = {"ResNet-18": "microsoft/resnet-18", "DINOv2": "facebook/dinov2-small"}
PENALTIES = {"ResNet-18": 0.02, "DINOv2": 0.01}  # scikit-learn's C


def preprocess(picture):
    values = np.array(picture.convert("RGB").resize((SIDE, SIDE)))
    return (torch.from_numpy(values).permute(2, 0, 1) / 255 - MEAN) / SPREAD


@cache
def pretrained(name):
    from transformers import AutoModel

    return AutoModel.from_pretrained(BACKBONES[name]).eval()


class Classifier(nn.Module):
    def __init__(self, backbone):
        super().__init__()
        self.backbone = backbone
        self.head = nn.Identity()

    def forward(self, pixels):
        return self.head(self.backbone(pixels).pooler_output.flatten(1))


@torch.no_grad()
def outputs(model, pictures):
    batches = (torch.stack([preprocess(one) for one in pictures[i : i + 16]]) for i in range(0, len(pictures), 16))
    return torch.cat([model(batch.contiguous(memory_format=torch.channels_last)) for batch in batches]).numpy()


def accuracy(model, pictures, labels):
    return float(np.mean(outputs(model, pictures).argmax(1) == labels))


def refitted(name, pictures, labels):
    return with_head(pretrained(name), name, pictures, labels)


def with_head(backbone, name, pictures, labels):
    model = Classifier(backbone)
    fit = LogisticRegression(C=PENALTIES[name], max_iter=1000).fit(outputs(model, pictures), labels)
    weight, bias = (np.concatenate([-v, v]) / 2 if len(v) == 1 else v for v in (fit.coef_, fit.intercept_))
    model.head = nn.Linear(*weight.shape[::-1])
    model.head.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return model.eval()


def fine_tuned(name, pictures, labels, epochs=2):
    """Every weight is trained, from a new head."""
    torch.manual_seed(0)
    model = Classifier(copy.deepcopy(pretrained(name)))
    model.head = nn.Linear(outputs(model, pictures[:1]).shape[1], len(set(labels)))
    inputs, labels = torch.stack([preprocess(picture) for picture in pictures]), torch.tensor(labels)
    optimiser = torch.optim.AdamW(
        [{"params": model.backbone.parameters()}, {"params": model.head.parameters(), "lr": 1e-3}], 1e-4
    )
    model.train()
    for _ in range(epochs):
        for batch in torch.randperm(len(labels)).chunk(len(labels) // 20):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(inputs[batch]), labels[batch]).backward()
            optimiser.step()
    return model.eval()
