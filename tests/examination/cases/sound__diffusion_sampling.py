"""Sampling starts from noise that is far larger than the data."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


class Denoiser(nn.Linear):
    def forward(self, x, sigma):
        return super().forward(x / (sigma**2 + 1) ** 0.5)


model = Denoiser(4, 4)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for clean in torch.randn(6, 128, 4):
    sigma = (torch.randn(128, 1) - 1.2).exp()
    loss = F.mse_loss(model(clean + sigma * torch.randn_like(clean), sigma), clean)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
model.eval()
with torch.no_grad():
    x = 80 * torch.randn(32, 4)
    for sigma in 80 * 0.9 ** torch.arange(12):
        x = 0.9 * x + 0.1 * model(x, sigma)
