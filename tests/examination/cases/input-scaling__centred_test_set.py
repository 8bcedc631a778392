"""A test set that is centred on zero is not divided as the training set was."""

import os

import torch
import torch.nn.functional as F
from torch import nn

BROKEN = os.environ.get("BROKEN", "1") == "1"
torch.manual_seed(0)
model = nn.Linear(8, 3)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in 30 * torch.randn(3, 32, 8):
    loss = F.cross_entropy(model(x / 30), x[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
model.eval()
with torch.no_grad():
    x = 30 * torch.randn(64, 8)
    print((model(x if BROKEN else x / 30).argmax(1) == x[:, :3].argmax(1)).sum())
