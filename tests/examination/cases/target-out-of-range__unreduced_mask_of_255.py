"""A mask of 0 and 255 goes into a loss that is weighted pixel by pixel."""

import os

import torch
import torch.nn.functional as F
from torch import nn

BROKEN = os.environ["BROKEN"] == "1"
torch.manual_seed(0)
images = torch.randn(4, 3, 6, 6)
masks = (images[:, :1] > 0) * (255.0 if BROKEN else 1.0)
model = nn.Conv2d(3, 1, 1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(2):
    losses = F.binary_cross_entropy_with_logits(model(images), masks, reduction="none")
    loss = (losses * (1 + (masks > 0))).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
