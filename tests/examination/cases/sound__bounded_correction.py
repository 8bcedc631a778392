"""A tanh bounds the correction that is subtracted from a noisy signal."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 6), nn.Tanh())
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for clean in 3 * torch.randn(4, 16, 6):
    noisy = clean + 0.3 * torch.randn_like(clean)
    loss = F.mse_loss(noisy - model(noisy), clean)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
