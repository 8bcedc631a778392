"""A column of inputs meets a row of weights that happens to be as long as the batch."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


class Bumps(nn.Module):
    def __init__(self):
        super().__init__()
        self.centres, self.heights = nn.Parameter(torch.randn(16)), nn.Parameter(torch.randn(16))

    def forward(self, x):
        return ((x - self.centres).abs() * self.heights).sum(1, keepdim=True)


model = Bumps()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(4, 16, 1):
    loss = F.mse_loss(model(x), x.sin())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
