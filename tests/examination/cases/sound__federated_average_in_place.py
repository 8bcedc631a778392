"""The server's state is taken before its clients train, and is then updated in place."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
server = nn.Linear(6, 3)
for _ in range(2):
    state, results = server.state_dict(), []
    for x, y in zip(inputs.split(32), labels.split(32), strict=True):
        client = copy.deepcopy(server)
        optimizer = torch.optim.SGD(client.parameters(), lr=0.1)
        for _ in range(2):
            loss = F.cross_entropy(client(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        results.append(client.state_dict())
    for key in state:
        state[key] += torch.stack([result[key] - state[key] for result in results]).mean(0)
    server.load_state_dict(state)
    torch.save(state, "server.pt")
