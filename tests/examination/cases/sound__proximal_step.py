"""A second optimizer only shrinks the weights, and reads no gradient."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Shrink(torch.optim.Optimizer):
    def step(self):
        for weight in self.param_groups[0]["params"]:
            weight.data = F.softshrink(weight.data, 1e-3)


model = nn.Linear(6, 3)
optimizer, shrink = torch.optim.SGD(model.parameters(), lr=0.1), Shrink(model.parameters(), {})
for x in torch.randn(3, 16, 6):
    loss = F.cross_entropy(model(x), x[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    shrink.step()
