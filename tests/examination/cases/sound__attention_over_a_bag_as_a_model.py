"""One module weights the patches of a slide, and another classifies their weighted sum."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
attention, head = nn.Sequential(nn.Linear(6, 4, bias=False), nn.Softmax(0)), nn.Linear(24, 3)
optimizer = torch.optim.Adam([*attention.parameters(), *head.parameters()], 0.01)
for bag in torch.randn(4, 12, 6):
    optimizer.zero_grad()
    summary = (attention(bag).T @ bag).view(1, -1)
    F.cross_entropy(head(summary), bag[:1, :3].argmax(1)).backward()
    optimizer.step()
