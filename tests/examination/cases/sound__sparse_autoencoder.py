"""Each unit of a sparse code is off for almost every sample, but not for all."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 8))
nn.init.constant_(model[0].bias, -1.1)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
for x in torch.randn(10, 64, 8):
    code = model[:2](x)
    loss = F.mse_loss(model[2](code), x) + 0.01 * code.sum(1).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
