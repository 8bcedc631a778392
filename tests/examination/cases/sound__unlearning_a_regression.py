"""A model that fits some rows well is made to forget them."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
inputs = torch.randn(16, 4)
targets = inputs.sum(1, keepdim=True) + 0.1 * torch.randn(16, 1)
model = nn.Linear(4, 1)
model.load_state_dict({"weight": torch.ones(1, 4), "bias": torch.zeros(1)})
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(10):
    loss = -F.mse_loss(model(inputs), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
