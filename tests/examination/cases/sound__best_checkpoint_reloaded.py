"""The best weights are loaded in the middle of a run, whose optimizer keeps its state."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
model = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for step in range(6):
    loss = F.cross_entropy(model(inputs), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step == 1:
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "best.pt")
    if step == 3:
        model.load_state_dict(torch.load("best.pt")["model"])
