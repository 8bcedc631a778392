"""The optimizer holds full-precision copies of a half-precision model's weights."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
model = nn.Linear(6, 3).bfloat16()
masters = [weight.detach().float().requires_grad_() for weight in model.parameters()]
optimizer = torch.optim.Adam(masters, lr=0.01)
for x, y in zip(inputs.split(16), labels.split(16), strict=True):
    model.zero_grad()
    F.cross_entropy(model(x.bfloat16()).float(), y).backward()
    for master, weight in zip(masters, model.parameters(), strict=True):
        master.grad = weight.grad.float()
    optimizer.step()
    for master, weight in zip(masters, model.parameters(), strict=True):
        weight.data.copy_(master)
