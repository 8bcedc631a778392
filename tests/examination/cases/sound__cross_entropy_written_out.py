"""`nll_loss` picks out each label's raw score, and `logsumexp` completes the cross-entropy."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
model = nn.Linear(6, 3)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(3):
    scores = model(inputs)
    loss = F.nll_loss(scores, labels) + scores.logsumexp(1).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
