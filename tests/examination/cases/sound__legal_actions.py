"""A mask hides the actions that cost more than an agent can afford."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
model = nn.Linear(4, 6)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for states in torch.randn(4, 8, 4):
    is_too_dear = torch.arange(6) > torch.randint(6, (8, 1))
    scores = model(states).masked_fill(is_too_dear, -1e9)
    loss = F.cross_entropy(scores, (~is_too_dear).sum(1) - 1)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
