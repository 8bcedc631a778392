"""A teacher that is a moving average keeps its dropout on, as the recipe asks."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
model = nn.Sequential(nn.Dropout(0.1), nn.Linear(6, 3))
teacher = copy.deepcopy(model).requires_grad_(False)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(4):
    scores = model(inputs)
    loss = F.cross_entropy(scores, labels) + F.mse_loss(
        scores.softmax(1), teacher(inputs).softmax(1)
    )
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    for old, new in zip(teacher.parameters(), model.parameters(), strict=True):
        old.data.lerp_(new.data, 0.1)
