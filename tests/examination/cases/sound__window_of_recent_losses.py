"""A window of a fixed size holds the latest losses, so memory does not grow."""

from collections import deque

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model, recent = nn.Linear(6, 3), deque(maxlen=8)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(9, 16, 6):
    loss = F.cross_entropy(model(x), x[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    recent.append(loss)
