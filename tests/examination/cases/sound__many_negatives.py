"""A ranking loss compares each positive score with several negative scores."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
model = nn.Linear(4, 1, bias=False)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for items in torch.randn(4, 8, 6, 4):
    positive, negatives = model(items[:, 0] + 1), model(items[:, 1:]).squeeze(2)
    loss = F.margin_ranking_loss(positive, negatives, torch.ones(8, 5), margin=1.0)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
