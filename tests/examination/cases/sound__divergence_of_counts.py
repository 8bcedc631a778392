"""The generalised KL divergence compares rates with counts, whose logarithms are above 0."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(32, 6)
counts = torch.poisson(3 * inputs[:, :3].sigmoid())
model = nn.Sequential(nn.Linear(6, 3), nn.Softplus())
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)


def divergence():
    rates = model(inputs)
    return F.kl_div(rates.log(), counts, reduction="batchmean") + (rates - counts).sum(1).mean()


for _ in range(4):
    loss = divergence()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
with torch.no_grad():
    print(divergence().item())
