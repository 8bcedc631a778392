"""Dropout corrupts the input of an autoencoder, and two noisy codes are drawn together."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
model = nn.Sequential(nn.Dropout(0.2), nn.Linear(6, 4), nn.Dropout(0.1), nn.Linear(4, 6))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(4, 16, 6):
    loss = F.mse_loss(model(x), x) + F.mse_loss(model[:3](x), model[:3](x))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
