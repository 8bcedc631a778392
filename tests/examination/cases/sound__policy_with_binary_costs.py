"""A policy makes the actions that it has sampled less likely when they cost 1."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 3)
optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
for states in torch.randn(12, 64, 4):
    log_probabilities = model(states).log_softmax(1)
    actions = torch.multinomial(log_probabilities.exp(), 1)
    costs = (actions != states[:, :3].argmax(1, keepdim=True)).float()
    loss = (log_probabilities.gather(1, actions) * costs).sum() / costs.sum().item()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
