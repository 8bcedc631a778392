"""Every history is padded on the left, and some users have no history."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
model = nn.ModuleList([nn.Embedding(20, 6, padding_idx=0), nn.Linear(6, 1, bias=False)])
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for items in torch.randint(1, 20, (4, 6, 8)):
    items[torch.arange(8) < torch.tensor([2, 3, 8, 5, 1, 6])[:, None]] = 0
    history = model[0](items)
    weights = model[1](history).squeeze(2).masked_fill(items == 0, -1e9).softmax(1)
    loss = F.cross_entropy((weights[..., None] * history).sum(1), items[:, -1] % 6)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
