"""Both players find their gradients in one function, and only then do both step."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
generator, critic = nn.Linear(2, 2), nn.Linear(2, 1)
optimizer_g = torch.optim.Adam(generator.parameters(), lr=0.01)
optimizer_d = torch.optim.Adam(critic.parameters(), lr=0.01)


def find_gradients(optimizer, loss):
    optimizer.zero_grad()
    loss.mean().backward()


for real in torch.randn(6, 16, 2) + 3:
    fake = generator(torch.randn(16, 2))
    find_gradients(optimizer_g, F.softplus(-critic(fake)))
    find_gradients(optimizer_d, F.softplus(-critic(real)) + F.softplus(critic(fake.detach())))
    optimizer_g.step()
    optimizer_d.step()
