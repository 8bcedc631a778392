"""The scheduler is restored, from a checkpoint that was saved before its first step."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)


def build_run():
    model = nn.Linear(6, 3)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    return model, optimizer, torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)


model, optimizer, scheduler = build_run()
for _ in range(2):
    loss = F.cross_entropy(model(inputs), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
torch.save([part.state_dict() for part in (model, optimizer, scheduler)], "last.pt")
model, optimizer, scheduler = build_run()
for part, state in zip((model, optimizer, scheduler), torch.load("last.pt"), strict=True):
    part.load_state_dict(state)
for _ in range(2):
    for _ in range(2):
        loss = F.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    scheduler.step()
