"""Each part takes what it can from one checkpoint, which has nothing for the new head."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
state = nn.ModuleDict({"encoder": nn.Linear(6, 8)}).state_dict()
body, top = nn.ModuleDict({"encoder": nn.Linear(6, 8)}), nn.ModuleDict({"head": nn.Linear(8, 3)})
for part in (body, top):
    part.load_state_dict(state, strict=False)
optimizer = torch.optim.Adam([*body.parameters(), *top.parameters()], 0.01)
for x in torch.randn(3, 16, 6):
    optimizer.zero_grad()
    F.cross_entropy(top.head(body.encoder(x).relu()), x[:, :3].argmax(1)).backward()
    optimizer.step()
