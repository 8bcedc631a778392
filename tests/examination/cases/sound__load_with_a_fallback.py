"""A load that fails for a head of another size is tried again without the head."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
saved = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 10)).state_dict()
model = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3))
try:
    model.load_state_dict(saved)
except RuntimeError:
    model.load_state_dict({k: v for k, v in saved.items() if k.startswith("0.")}, strict=False)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(3, 16, 6):
    loss = F.cross_entropy(model(x), x[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
