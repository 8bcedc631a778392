"""As in A3C, a worker's copy gets the gradients, and the optimizer holds the shared model."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
model = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
worker = copy.deepcopy(model)
for x, y in zip(inputs.split(16), labels.split(16), strict=True):
    worker.load_state_dict(model.state_dict())
    optimizer.zero_grad()
    worker.zero_grad()
    F.cross_entropy(worker(x), y).backward()
    for shared, own in zip(model.parameters(), worker.parameters(), strict=True):
        shared.grad = own.grad
    optimizer.step()
