"""A speech model joins frames in threes, and its clips are three times as long as wide."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
recurrent, head = nn.GRU(12, 4, batch_first=True), nn.Linear(4, 2)
optimizer = torch.optim.Adam([*recurrent.parameters(), *head.parameters()], lr=0.01)
for x in torch.randn(2, 5, 12, 4):
    scores = head(recurrent(x.reshape(5, 12 // 3, 4 * 3))[0][:, -1])
    loss = F.cross_entropy(scores, (x.mean((1, 2)) > 0).long())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
