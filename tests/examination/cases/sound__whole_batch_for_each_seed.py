"""Each step is an epoch, and the outer loop goes over seeds and not over epochs."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs, targets = torch.randn(32, 2), torch.randn(32, 1)


def run(seed):
    torch.manual_seed(seed)
    model = nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.4)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=1, threshold=0.01)
    for _ in range(26):
        loss = F.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step(loss.item())


for seed in range(2):
    run(seed)
