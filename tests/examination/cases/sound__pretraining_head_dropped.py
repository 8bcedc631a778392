"""A pretrained encoder is loaded, and its decoder gives way to a classifier."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
saved = nn.ModuleDict({"encoder": nn.Linear(6, 8), "decoder": nn.Linear(8, 6)}).state_dict()
model = nn.ModuleDict({"encoder": nn.Linear(6, 8), "head": nn.Linear(8, 3)})
model.load_state_dict(saved, strict=False)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(3, 16, 6):
    loss = F.cross_entropy(model.head(model.encoder(x)), x[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
