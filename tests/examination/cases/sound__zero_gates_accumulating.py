"""A gate behind a head of zeros has had many passes, but only one step."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
model = nn.ModuleList([nn.Linear(6, 6), nn.Linear(6, 6), nn.Linear(6, 6)])
for weight in model[1:].parameters():
    nn.init.zeros_(weight)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for number, x in enumerate(torch.randn(8, 16, 6), 1):
    block, gate, head = model
    F.mse_loss(head(x + gate(x) * block(x)), x).backward()
    if number % 8 == 0:
        optimizer.step()
        optimizer.zero_grad()
