"""A physics-informed model keeps points that require gradients, to differentiate by them."""

import torch
from torch import nn

torch.manual_seed(0)


class Solution(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
        self.points = torch.rand(16, 1, requires_grad=True)

    def forward(self):
        values = 1 + self.points * self.net(self.points)
        (slopes,) = torch.autograd.grad(values.sum(), self.points, create_graph=True)
        return slopes + values


model = Solution()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(4):
    loss = model().square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
