"""Embeddings are viewed as channels, and happen to be twice as wide as the text is long."""

import os

import torch
import torch.nn.functional as F
from torch import nn

BROKEN = os.environ["BROKEN"] == "1"
torch.manual_seed(0)
embedding, convolution = nn.Embedding(9, 8), nn.Conv1d(8, 2, 3)
optimizer = torch.optim.Adam([*embedding.parameters(), *convolution.parameters()], lr=0.01)
for tokens in torch.randint(9, (2, 5, 4)):
    x = embedding(tokens)
    x = x.view(5, 8, 4) if BROKEN else x.transpose(1, 2)
    loss = F.cross_entropy(convolution(x).amax(2), tokens[:, 0] % 2)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
