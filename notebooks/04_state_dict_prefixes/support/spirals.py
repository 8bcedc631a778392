"""The data of the demonstrations: three spiral arms, one class each."""

import math

import torch
from torch import Tensor, nn

ARMS = 3


def make_spirals(per_arm: int, seed: int, noise: float = 0.2) -> tuple[Tensor, Tensor]:
    """Points of shape (3 * per_arm, 2) in the unit circle, and the arm that each came from."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(ARMS).repeat_interleave(per_arm)
    radius = 0.1 + 0.9 * torch.rand(len(labels), generator=generator)
    jitter = noise * torch.randn(len(labels), generator=generator)
    angle = 2 * math.pi * labels / ARMS + 4.5 * radius + jitter
    return radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1), labels


def scores(model: nn.Module, points: Tensor) -> Tensor:
    """The model's output in eval mode. The model is left in the mode that it had."""
    was_training = model.training
    try:
        with torch.no_grad():
            return model.eval()(points)
    finally:
        model.train(was_training)


def accuracy(model: nn.Module, points: Tensor, labels: Tensor) -> float:
    return (scores(model, points).argmax(dim=1) == labels).float().mean().item()
