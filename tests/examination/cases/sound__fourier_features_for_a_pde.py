"""A fixed random projection is given coordinates that need gradients, to solve an equation."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


class Solution(nn.Module):
    def __init__(self):
        super().__init__()
        self.frequencies, self.head = torch.randn(1, 8), nn.Linear(8, 1, bias=False)

    def forward(self, x):
        return self.head(torch.sin(x @ self.frequencies))


model = Solution()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(4):
    x = torch.rand(16, 1, requires_grad=True)
    (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
    loss = F.mse_loss(slope, x.detach().cos())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
