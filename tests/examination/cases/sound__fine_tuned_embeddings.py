"""A large table is fine-tuned at a usual rate, and each step touches few of its rows."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.EmbeddingBag(3000, 8), nn.Linear(8, 2))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
for tokens in torch.randint(3000, (22, 4, 5)):
    loss = F.cross_entropy(model(tokens), tokens[:, 0] % 2)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
