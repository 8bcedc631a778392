"""A critic's hinge loss is zero, so its steps rightly have no gradient."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
generator, critic = nn.Linear(2, 2), nn.Linear(2, 1)
critic.load_state_dict({"weight": torch.ones(1, 2), "bias": torch.tensor([-8.0])})
optimizer_g = torch.optim.Adam(generator.parameters(), lr=0.01)
optimizer_d = torch.optim.Adam(critic.parameters(), lr=0.01)
for real in torch.randn(6, 16, 2) + 8:
    fake = generator(torch.randn(16, 2))
    optimizer_d.zero_grad()
    (F.relu(1 - critic(real)) + F.relu(1 + critic(fake.detach()))).mean().backward()
    optimizer_d.step()
    optimizer_g.zero_grad()
    (-critic(fake).mean()).backward()
    optimizer_g.step()
