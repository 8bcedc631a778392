"""The model holds its graph as a sparse matrix."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("graph", (torch.eye(9) + torch.eye(9).roll(1, 0)).to_sparse())
        self.head = nn.Linear(5, 3)

    def forward(self, nodes):
        return torch.sparse.mm(self.graph, self.head(nodes))


model, nodes = Net(), torch.randn(9, 5)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(4):
    loss = F.cross_entropy(model(nodes), nodes[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
