"""A head that starts at zero still gives almost equal probabilities early in a warm-up."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 3), nn.LogSoftmax(1))
nn.init.zeros_(model[0].weight)
nn.init.zeros_(model[0].bias)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1e-3, total_iters=1000)
for x in torch.randn(28, 16, 6):
    loss = F.nll_loss(model(x), x[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    scheduler.step()
