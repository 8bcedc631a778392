"""An encoder and a decoder both read from left to right, and reconstruct their tokens."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
embed, head = nn.Embedding(12, 8), nn.Linear(8, 12)
encoder, decoder = nn.GRU(8, 2, batch_first=True), nn.GRU(2, 8, batch_first=True)
optimizer = torch.optim.Adam(nn.ModuleList([embed, encoder, decoder, head]).parameters())
for tokens in torch.randint(12, (3, 4, 6)):
    code, _ = encoder(embed(tokens))
    loss = F.cross_entropy(head(decoder(code)[0]).mT, tokens)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
