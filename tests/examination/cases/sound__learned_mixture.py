"""Mixing weights start at one third each, and a softmax is taken of each row of them."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.shares = nn.Parameter(torch.full((2, 3), 1 / 3))

    def forward(self, x):
        return torch.stack([x @ self.shares[task].softmax(0) for task in range(2)], 1)


model = Mixture()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.randn(4, 16, 3):
    loss = F.mse_loss(model(x), x[:, :2])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
