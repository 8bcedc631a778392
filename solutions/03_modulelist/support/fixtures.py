"""The data, the training loop and the bandit that the demonstrations use."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def wavy_data() -> tuple[Tensor, Tensor]:
    """256 points on a slope with a ripple. The slope is easy; the ripple takes hidden layers."""
    x = torch.rand(256, 2, generator=torch.Generator().manual_seed(0)) * 4 - 2
    return x, 1 + x[:, :1] + 0.7 * torch.sin(3 * x[:, 1:])


def train(model: nn.Module, x: Tensor, y: Tensor, steps: int = 180) -> list[float]:
    """The usual loop, with Adam on `model.parameters()`. Return the loss at each step."""
    optimizer = torch.optim.Adam(model.parameters(), lr=0.015)
    history = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        history.append(loss.item())
    return history


class Policy(nn.Module):
    """One trainable logit for each arm. A bandit has no state, so `policy()` takes no input."""

    def __init__(self, logits: Sequence[float]) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.tensor(logits))

    def forward(self) -> Tensor:
        return self.logits


class Bandit:
    """Each arm pays 1 with its own chance, and otherwise 0. `arms` lists those pulled so far."""

    def __init__(self, chances: Sequence[float]) -> None:
        self.chances = chances
        self.arms: list[int] = []

    def pull(self, arm: int) -> float:
        self.arms.append(int(arm))
        return float(torch.rand(()).item() < self.chances[arm])

    def shares(self, batch_size: int) -> dict[str, list[float]]:
        """For each arm, the share of each batch of pulls that went to it."""
        starts = range(0, len(self.arms), batch_size)
        batches = [self.arms[start : start + batch_size] for start in starts]
        return {
            f"pays {chance:.0%} of the time": [batch.count(arm) / len(batch) for batch in batches]
            for arm, chance in enumerate(self.chances)
        }
