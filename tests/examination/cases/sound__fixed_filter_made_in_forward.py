"""A convolution is made in `forward` only to apply a fixed kernel."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Edges(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Conv1d(1, 1, 3, padding=1)

    def forward(self, x):
        difference = nn.Conv1d(1, 1, 2, bias=False)
        difference.weight.data = torch.tensor([[[-1.0, 1.0]]])
        return difference(self.layer(x))


model = Edges()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(4, 8, 1, 10):
    loss = F.mse_loss(model(x), x.diff())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
