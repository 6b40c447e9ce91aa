"""Training the data sets' small models."""

from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from torch import nn

from icswidget.support.randomness import seeded_draws

TRAINING_SEED_OFFSET = 1_000_003  # so that a model is not trained on the data that a user makes with the same seed
_BATCH_SIZE = 64
_FEWEST_STEPS = 10  # the schedule needs a few for each of its phases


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
    """Build a model and train it on the CPU, with all draws seeded. `rate` is the highest learning rate."""
    with seeded_draws(seed), torch.inference_mode(False), torch.enable_grad(), torch.device("cpu"):
        model = build()
        optimiser = torch.optim.Adam(model.parameters(), rate, fused=True)
        batches = []
        for _ in range(epochs):
            shuffled = torch.randperm(len(labels), device="cpu")
            batches += [batch for batch in shuffled.split(_BATCH_SIZE) if len(batch) > 1]  # batch norm needs two
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=max(_FEWEST_STEPS, len(batches)))
        for batch in batches:
            nn.functional.cross_entropy(model(inputs[batch]), labels[batch]).backward()
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
    return model.eval()
