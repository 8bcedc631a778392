"""A tagger reads one sentence at a time, so the rows of its input are words."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm, self.head = nn.Embedding(20, 6), nn.LSTM(6, 6), nn.Linear(6, 3)

    def forward(self, sentence):
        states, _ = self.lstm(self.embed(sentence).view(len(sentence), 1, -1))
        return self.head(states.view(len(sentence), -1)).log_softmax(1)


model = Tagger()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for sentence in torch.randint(20, (4, 7)):
    loss = F.nll_loss(model(sentence), sentence % 3)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
