"""The model trains on mixed batches, and its accuracy is logged on the unmixed batch."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
model = nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 3))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x, y in DataLoader(TensorDataset(inputs, labels), 16, shuffle=True):
    scores = model(0.7 * x + 0.3 * x.flip(0))
    loss = 0.7 * F.cross_entropy(scores, y) + 0.3 * F.cross_entropy(scores, y.flip(0))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    with torch.no_grad():
        print((model(x).argmax(1) == y).sum().item())
