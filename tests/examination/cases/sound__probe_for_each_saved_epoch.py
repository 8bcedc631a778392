"""A new linear probe scores the checkpoint of each epoch."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
encoder = nn.Linear(6, 8).requires_grad_(False)
checkpoints = [nn.Linear(6, 8).state_dict() for _ in range(3)]
for epoch in range(3):
    encoder.load_state_dict(checkpoints[epoch])
    model = nn.Linear(8, 3)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for x in torch.randn(3, 16, 6):
        loss = F.cross_entropy(model(encoder(x)), x[:, :3].argmax(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
