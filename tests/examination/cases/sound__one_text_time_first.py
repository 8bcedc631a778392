"""A language model reads one text, as a time-first batch of one."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.gru, self.head = nn.Embedding(20, 6), nn.GRU(6, 6), nn.Linear(6, 20)

    def forward(self, tokens):
        return self.head(self.gru(self.embed(tokens))[0])


model = Net()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for text in torch.randint(20, (4, 16, 1)):
    loss = F.cross_entropy(model(text[:-1]).squeeze(1), text[1:, 0])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
