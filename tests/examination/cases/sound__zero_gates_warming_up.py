"""As in a diffusion transformer, the gate and the head start at zero, and the rate is tiny."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.block, self.gate, self.head = nn.Linear(6, 6), nn.Linear(6, 6), nn.Linear(6, 6)
        for weight in (*self.gate.parameters(), *self.head.parameters()):
            nn.init.zeros_(weight)

    def forward(self, x):
        return self.head(x + self.gate(x) * self.block(x))


model = Denoiser()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(step / 100_000, 1))
for x in torch.randn(8, 16, 6):
    loss = F.mse_loss(model(x), x)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    scheduler.step()
