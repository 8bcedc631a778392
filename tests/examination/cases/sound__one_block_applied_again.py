"""One block has one name, and is applied several times on purpose."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)


class Universal(nn.Module):
    def __init__(self):
        super().__init__()
        self.block, self.head = nn.Linear(6, 6), nn.Linear(6, 3)

    def forward(self, x):
        for _ in range(3):
            x = x + self.block(x).tanh()
        return self.head(x)


model = Universal()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(4):
    loss = F.cross_entropy(model(inputs), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
