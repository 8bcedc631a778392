"""Each predicted quantile is compared with each target quantile of the same sample."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
model = nn.Linear(4, 5)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
levels = (torch.arange(5)[:, None] + 0.5) / 5
for states in torch.randn(4, 8, 4):
    predicted = model(states).unsqueeze(2)
    targets = (states[:, :1] + torch.randn(8, 5)).unsqueeze(1)
    errors = F.smooth_l1_loss(predicted, targets, reduction="none")
    loss = (errors * (levels - (targets < predicted).float()).abs()).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
