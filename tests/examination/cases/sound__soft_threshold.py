"""A steep sigmoid makes a threshold on a probability differentiable."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
model = nn.Linear(6, 3)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(4, 16, 6):
    scores = model(x)
    coverage = torch.sigmoid(20 * (scores.softmax(1) - 0.5)).sum(1).mean()
    loss = F.cross_entropy(scores, x[:, :3].argmax(1)) + (coverage - 1) ** 2
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
