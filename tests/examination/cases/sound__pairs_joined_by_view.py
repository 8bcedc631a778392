"""Neighbouring rows are the two halves of a pair, and both get the score of that pair."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


class PairScorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.head = nn.Linear(5, 8), nn.Linear(16, 1)

    def forward(self, x):
        return self.head(self.encoder(x).relu().view(-1, 16)).repeat_interleave(2, 0)


model = PairScorer()
optimizer = torch.optim.Adam(model.parameters(), 0.01)
for x in torch.randn(4, 12, 5):
    optimizer.zero_grad()
    F.mse_loss(model(x), x[:, :1]).backward()
    optimizer.step()
