"""Training and validation have the same nodes, and differ in the edges that they ask about."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)


class Links(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Linear(6, 4)

    def forward(self, nodes, edges):
        return self.encoder(nodes)[edges].prod(0).sum(1)


model = Links()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
val_nodes = inputs.clone()  # as `to("cuda")` would copy them
edges, val_edges = torch.randint(64, (2, 2, 40))
for _ in range(3):
    linked = (labels[edges[0]] == labels[edges[1]]).float()
    loss = F.binary_cross_entropy_with_logits(model(inputs, edges), linked)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
with torch.no_grad():
    print(model(val_nodes, val_edges).mean().item())
