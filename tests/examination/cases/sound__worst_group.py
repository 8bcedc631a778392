"""Each step learns from the group with the highest loss, which is sometimes the last."""

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
inputs = torch.randn(48, 6)
groups = DataLoader(TensorDataset(inputs, inputs[:, :3].argmax(1)), 16, shuffle=True)
model = nn.Linear(6, 3)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(8):
    loss = max(F.cross_entropy(model(x), y) for x, y in groups)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
