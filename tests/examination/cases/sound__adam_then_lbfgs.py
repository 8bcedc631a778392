"""Adam and then LBFGS train the same weights."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
model, x = nn.Sequential(nn.Linear(1, 6), nn.Tanh(), nn.Linear(6, 1)), torch.randn(16, 1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
polisher = torch.optim.LBFGS(model.parameters(), max_iter=3, line_search_fn="strong_wolfe")


def closure():
    model.zero_grad()
    loss = F.mse_loss(model(x), x.sin())
    loss.backward()
    return loss


for _ in range(4):
    closure()
    optimizer.step()
polisher.step(closure)
