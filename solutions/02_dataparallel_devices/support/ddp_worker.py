"""What each process runs in the DistributedDataParallel demonstration."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel


class Careless(nn.Module):
    """Has every habit that DataParallel punishes."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.layer = nn.Linear(4, 1, device=device)
        self.device = device
        self.block = self.layer.forward
        self.rows_seen = 0

    def forward(self, x: Tensor) -> Tensor:
        self.rows_seen += len(x)
        return self.block(x.to(self.device, next(self.parameters()).dtype))


def train(rank: int, world_size: int, x: Tensor, y: Tensor) -> dict[str, Any]:
    device = torch.device("cpu")  # with a GPU for each process: torch.device("cuda", rank)
    torch.manual_seed(rank)  # so the processes start with different weights
    model = Careless(device)
    wrapped = DistributedDataParallel(model)  # copies rank 0's weights to the others, once
    optimizer = torch.optim.SGD(wrapped.parameters(), lr=0.1)

    x, y = x[rank::world_size], y[rank::world_size]  # each process takes its own rows
    for _ in range(10):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(wrapped(x), y.to(device))
        loss.backward()  # averages the gradients over all the processes
        optimizer.step()
    return {"weight": model.layer.weight.detach(), "rows_seen": model.rows_seen}
