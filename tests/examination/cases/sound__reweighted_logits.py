"""A gate rescales the logits of a fixed classifier."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
base, model = nn.Linear(6, 3).requires_grad_(False), nn.Linear(6, 3)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(4, 16, 6):
    loss = F.cross_entropy(model(x).softmax(1) * base(x), x[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
