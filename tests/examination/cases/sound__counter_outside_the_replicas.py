"""Under DataParallel, the loop and not `forward` advances the model's counter."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Annealed(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.steps = nn.Linear(6, 3), 0

    def forward(self, x):
        return self.layer(x) * (1 + self.steps / 10)


model = nn.DataParallel(Annealed().cuda())
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(3, 8, 6).cuda():
    loss = F.cross_entropy(model(x), x[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    model.module.steps += 1
