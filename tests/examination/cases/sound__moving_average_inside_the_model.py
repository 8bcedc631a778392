"""As in BYOL, the target network is in the optimizer, but follows a moving average."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Byol(nn.Module):
    def __init__(self):
        super().__init__()
        self.online = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 4))
        self.target, self.predictor = copy.deepcopy(self.online), nn.Linear(4, 4)

    def forward(self, first, second):
        with torch.no_grad():
            wanted = self.target(second)
        return -F.cosine_similarity(self.predictor(self.online(first)), wanted).mean()


model = Byol()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(5, 16, 6):
    loss = model(x + 0.1 * torch.randn_like(x), x + 0.1 * torch.randn_like(x))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    for old, new in zip(model.target.parameters(), model.online.parameters(), strict=True):
        old.data.lerp_(new.data, 0.01)
