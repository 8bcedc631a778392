"""The model holds the edges of its graph, and the rows are the nodes."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


class GraphNetwork(nn.Module):
    def __init__(self, edges):
        super().__init__()
        self.register_buffer("edges", edges)
        self.head = nn.Linear(5, 3)

    def forward(self, nodes):
        sources, targets = self.edges
        return self.head(nodes.index_add(0, targets, nodes[sources]))


model, nodes = GraphNetwork(torch.randint(9, (2, 30))), torch.randn(9, 5)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(4):
    loss = F.cross_entropy(model(nodes), nodes[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
