"""An image is changed by hand to raise the activations of a fixed network."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(12, 8), nn.ReLU()).requires_grad_(False).eval()
image = torch.rand(1, 12, requires_grad=True)
for _ in range(20):
    model(image).square().sum().backward()
    image.data += 0.3 * image.grad / image.grad.abs().mean()
    image.grad.zero_()
