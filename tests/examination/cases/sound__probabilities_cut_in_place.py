"""Low probabilities are set to zero in place, and what is left counts as positive."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
model = nn.Linear(6, 3)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(3, 16, 6):
    loss = F.binary_cross_entropy_with_logits(model(x), (x[:, :3] > 0).float())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
with torch.no_grad():
    x = torch.randn(16, 6)
    probabilities = model(x).sigmoid()
    probabilities[probabilities < 0.5] = 0
    print(((probabilities > 0) == (x[:, :3] > 0)).float().mean())
