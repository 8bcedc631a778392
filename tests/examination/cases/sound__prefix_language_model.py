"""The prompt is read in both directions, and a mask keeps it out of the loss."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
embed, head = nn.Embedding(12, 8), nn.Linear(8, 12)
model = nn.ModuleList([embed, head])
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
is_visible = torch.ones(10, 10).tril().bool()
is_visible[:, :8] = True
is_answer = (torch.arange(10) >= 7).float()
for tokens in torch.randint(12, (3, 6, 11)):
    x = embed(tokens[:, :-1])
    scores = head(F.scaled_dot_product_attention(x, x, x, attn_mask=is_visible))
    loss = (F.cross_entropy(scores.mT, tokens[:, 1:], reduction="none") * is_answer).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
