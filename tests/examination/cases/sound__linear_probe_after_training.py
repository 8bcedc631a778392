"""A new head is trained on a frozen body, which is meant to stay in evaluation mode."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
model = nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 3))


def train(optimizer):
    for x, y in zip(inputs[:48].split(16), labels[:48].split(16), strict=True):
        loss = F.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


train(torch.optim.Adam(model.parameters(), lr=0.01))
model.eval()
with torch.no_grad():
    print(F.cross_entropy(model(inputs[48:]), labels[48:]).item())
model.requires_grad_(False)
model[1] = nn.Linear(6, 3)
train(torch.optim.Adam(model[1].parameters(), lr=0.01))
