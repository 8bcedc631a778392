"""Relative attention pads its scores, and reshapes them to shift each row on purpose."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.head = nn.Linear(4, 4), nn.Linear(4, 2)
        self.distances = nn.Parameter(torch.randn(4, 6))

    def forward(self, x):
        query = self.query(x)
        shifted = F.pad(query @ self.distances, (1, 0)).reshape(len(x), 7, 6)[:, 1:]
        return self.head(((query @ x.mT + shifted).softmax(-1) @ x).mean(1))


model = Attention()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(4, 5, 6, 4):
    loss = F.cross_entropy(model(x), (x.mean((1, 2)) > 0).long())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
