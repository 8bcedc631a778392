"""The configured rate of dropout is 0, so the mode changes nothing."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)


class Net(nn.Module):
    def __init__(self, rate):
        super().__init__()
        self.first, self.last, self.rate = nn.Linear(6, 8), nn.Linear(8, 3), rate

    def forward(self, x):
        return self.last(F.dropout(self.first(x).relu(), self.rate, self.training))


model = Net(rate=0.0)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(3):
    loss = F.cross_entropy(model(inputs[:40]), labels[:40])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    with torch.no_grad():
        print(F.cross_entropy(model(inputs[40:]), labels[40:]).item())
