"""The rows are the patches of one slide, and the model also returns their weights."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


class BagClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.attend, self.head = nn.Linear(5, 2, bias=False), nn.Linear(10, 3)

    def forward(self, patches):
        weights = self.attend(patches).softmax(0)
        return self.head((weights.T @ patches).view(1, -1)), weights


model = BagClassifier()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for patches in torch.randn(4, 9, 5):
    scores, _ = model(patches)
    loss = F.cross_entropy(scores, patches[:, :3].amax(0).argmax()[None])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
