"""Each sample's gradient is clipped and added up by hand, as in DP-SGD."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
model = nn.Linear(6, 1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for batch in torch.randn(5, 3, 6):
    totals = [torch.zeros_like(weight) for weight in model.parameters()]
    for x in batch:
        optimizer.zero_grad()
        F.mse_loss(model(x), x[:1]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for total, weight in zip(totals, model.parameters(), strict=True):
            total += weight.grad
    for total, weight in zip(totals, model.parameters(), strict=True):
        weight.grad = (total + 0.1 * torch.randn_like(total)) / len(batch)
    optimizer.step()
