"""A reward that is always negative multiplies a hand-written Gaussian log-probability."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
for state in torch.randn(10, 3):
    mean = model(state)
    action = mean.detach() + torch.randn(1)
    reward = -float((action - state[0] - 3) ** 2)
    log_probability = -0.5 * ((action - mean) ** 2).sum()
    loss = -log_probability * reward
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
