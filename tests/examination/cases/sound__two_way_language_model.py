"""As in ELMo, each direction of one LSTM predicts the token that it has not yet read."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
embed, head = nn.Embedding(12, 8), nn.Linear(4, 12)
lstm = nn.LSTM(8, 4, batch_first=True, bidirectional=True)
model = nn.ModuleList([embed, lstm, head])
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for tokens in torch.randint(12, (3, 6, 9)):
    forwards, backwards = lstm(embed(tokens))[0].chunk(2, 2)
    loss = F.cross_entropy(head(forwards[:, :-1]).mT, tokens[:, 1:])
    loss += F.cross_entropy(head(backwards[:, 1:]).mT, tokens[:, :-1])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
