"""Each client starts from the server's weights, which are copied through `.data`."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
server = nn.Linear(6, 3)
client = copy.deepcopy(server)
for x, y in zip(inputs.split(11), labels.split(11), strict=True):
    for own, shared in zip(client.parameters(), server.parameters(), strict=True):
        own.data = shared.data.clone()
    optimizer = torch.optim.SGD(client.parameters(), lr=0.1, momentum=0.9)
    loss = F.cross_entropy(client(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    for own, shared in zip(client.parameters(), server.parameters(), strict=True):
        shared.data.lerp_(own.data, 0.5)
