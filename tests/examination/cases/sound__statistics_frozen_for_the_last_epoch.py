"""The loop asks for evaluation mode in its last epoch, to freeze batch norm's statistics."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
model = nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 3))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for epoch in range(3):
    model.train(epoch < 2)
    for x, y in zip(inputs[:48].split(16), labels[:48].split(16), strict=True):
        loss = F.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    model.eval()
    with torch.no_grad():
        print(F.cross_entropy(model(inputs[48:]), labels[48:]).item())
