"""The rows are the frames of one video, and each frame gets a label."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.head = nn.GRU(5, 6, batch_first=True), nn.Linear(6, 3)

    def forward(self, frames):
        return self.head(self.gru(frames.unsqueeze(0))[0].squeeze(0))


model = Net()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for frames in torch.randn(4, 9, 5):
    loss = F.cross_entropy(model(frames), frames[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
