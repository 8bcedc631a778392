"""A filter empties the group of a frozen layer, and only the head is tuned."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 8).requires_grad_(False), nn.Linear(8, 8), nn.Linear(8, 3))
unfrozen = filter(lambda weight: weight.requires_grad, model[0].parameters())
optimizer = torch.optim.Adam([{"params": unfrozen}, {"params": model[2].parameters()}])
for x in torch.randn(3, 16, 6):
    loss = F.cross_entropy(model(x), x[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
