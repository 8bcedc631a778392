"""One module holds both an adversarial patch and the fixed model that the patch attacks."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Attack(nn.Module):
    def __init__(self):
        super().__init__()
        self.victim = nn.Linear(6, 3).requires_grad_(False).eval()
        self.patch = nn.Parameter(torch.zeros(6))

    def forward(self, x):
        return self.victim(x + self.patch)


model = Attack()
optimizer = torch.optim.Adam([model.patch], lr=0.5)
for x in torch.randn(9, 16, 6):
    loss = -F.cross_entropy(model(x), x[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
