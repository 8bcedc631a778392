"""Each member of an ensemble keeps only its own latest loss."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
members = [nn.Linear(6, 1) for _ in range(8)]
optimizers = [torch.optim.SGD(member.parameters(), lr=0.1) for member in members]
latest = {}
for x in torch.randn(3, 16, 6):
    for number, (member, optimizer) in enumerate(zip(members, optimizers, strict=True)):
        latest[number] = loss = F.mse_loss(member(x), x[:, :1])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
