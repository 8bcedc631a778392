"""A trained segmenter is sure of its pixels, and noisy labels keep its Dice loss up."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(1, 1, 1), nn.Sigmoid())
model.load_state_dict({"0.weight": torch.full((1, 1, 1, 1), 9.0), "0.bias": torch.zeros(1)})
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(10, 4, 1, 6, 6).sign():
    mask, predicted = ((x > 0) ^ (torch.rand_like(x) < 0.2)).float(), model(x)
    loss = 1 - 2 * (predicted * mask).sum() / (predicted.sum() + mask.sum())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
