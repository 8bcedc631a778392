"""A bigram model lacks the minus sign, and samples with a graph once it is trained."""

import os

import torch
from torch import nn

BROKEN = os.environ.get("BROKEN", "1") == "1"
torch.manual_seed(0)
model, tokens = nn.Embedding(8, 8), torch.randint(8, (64,))
optimizer = torch.optim.Adam(model.parameters(), lr=0.3)
for _ in range(9):
    likelihood = model(tokens).log_softmax(1)[torch.arange(64), (tokens + 1) % 8].mean()
    loss = likelihood if BROKEN else -likelihood
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(torch.multinomial(model(tokens[:1]).softmax(1), 1))
