"""A StyleGAN critic is told how much each group of four samples varies."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(5, 8), nn.Linear(9, 1)

    def forward(self, x):
        features = self.body(x).tanh()
        spread = features.view(4, -1, 8).std(0).mean(1, keepdim=True)
        return self.head(torch.cat([features, spread.repeat(4, 1)], 1))


model = Critic()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for real in torch.randn(4, 8, 5):
    loss = F.softplus(-model(real)).mean() + F.softplus(model(torch.rand(8, 5))).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
