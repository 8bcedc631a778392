"""A model forgets rows that it fits, by lowering the log-probabilities of their labels."""

import torch
from torch import nn

torch.manual_seed(0)
model, x = nn.Linear(3, 3), torch.randn(32, 3)
model.load_state_dict({"weight": 4 * torch.eye(3), "bias": torch.zeros(3)})
optimizer = torch.optim.Adam(model.parameters(), lr=0.3)
for _ in range(9):
    loss = model(x).log_softmax(1).gather(1, x.argmax(1, keepdim=True)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
