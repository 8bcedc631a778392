"""Each penalty is a new problem, which one step of a new LBFGS solves."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
model = nn.Linear(6, 3)


def solve(penalty):
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=4)

    def closure():
        optimizer.zero_grad()
        loss = F.cross_entropy(model(inputs), labels) + penalty * model.weight.square().sum()
        loss.backward()
        return loss

    optimizer.step(closure)


for penalty in (1, 0.3, 0.1, 0.03, 0.01):
    solve(penalty)
