"""A speech model joins pairs of frames, and one clip is just twice as long as it is wide."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Listener(nn.Module):
    def __init__(self):
        super().__init__()
        self.recurrent, self.head = nn.GRU(8, 4, batch_first=True), nn.Linear(4, 2)

    def forward(self, x):
        batch, length, width = x.shape
        return self.head(self.recurrent(x.reshape(batch, length // 2, width * 2))[0][:, -1])


model = Listener()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for length in (6, 8, 10, 12):
    x = torch.randn(5, length, 4)
    loss = F.cross_entropy(model(x), (x.mean((1, 2)) > 0).long())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
