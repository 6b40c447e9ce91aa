"""Training the data sets' small models."""

from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from torch import nn

from icswidget.support.randomness import seeded_draws


def to_tensor(picture: Image.Image) -> torch.Tensor:
    """Turn a picture into the input of `planted_model` and `scenes_model`. Pass it as their `preprocess`.

    Args:
        picture: A PIL picture in RGB.

    Returns:
        A float tensor (3, height, width), with values from 0 to 1.

    Example:
        >>> ics.datasets.to_tensor(ics.datasets.cat().picture).shape
        torch.Size([3, 300, 451])
    """
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 255


def train(
    build: Callable[[], nn.Module], inputs: torch.Tensor, labels: torch.Tensor, epochs: int, rate: float, seed: int
) -> nn.Module:
    with seeded_draws(seed), torch.inference_mode(False), torch.enable_grad(), torch.device("cpu"):
        model = build()
        optimiser = torch.optim.Adam(model.parameters(), rate, fused=True)
        batches = [
            batch
            for _ in range(epochs)
            for batch in torch.randperm(len(labels), device="cpu").split(64)
            if len(batch) > 1
        ]
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=max(10, len(batches)))
        for batch in batches:
            nn.functional.cross_entropy(model(inputs[batch]), labels[batch]).backward()
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
    return model.eval()
