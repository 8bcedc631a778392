"""An encoder joins pairs of frames, and its clips are always twice as long as they are wide."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Listener(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.recurrent, self.head = (
            nn.GRU(3, 4, batch_first=True),
            nn.GRU(8, 4, batch_first=True),
            nn.Linear(4, 2),
        )

    def forward(self, x):
        x = self.first(x)[0]
        batch, length, width = x.shape
        return self.head(self.recurrent(x.reshape(batch, length // 2, width * 2))[0][:, -1])


model = Listener()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(4, 5, 8, 3):
    loss = F.cross_entropy(model(x), (x.mean((1, 2)) > 0).long())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
