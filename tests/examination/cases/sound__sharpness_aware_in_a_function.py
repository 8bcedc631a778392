"""Both passes of a sharpness-aware step come from one line."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
model = nn.Linear(6, 3)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)


def find_gradients(x):
    optimizer.zero_grad()
    F.cross_entropy(model(x), x[:, :3].argmax(1)).backward()


for x in torch.randn(5, 16, 6):
    find_gradients(x)
    shifts = {weight: 0.05 * weight.grad for weight in model.parameters()}
    for weight, shift in shifts.items():
        weight.data += shift
    find_gradients(x)
    for weight, shift in shifts.items():
        weight.data -= shift
    optimizer.step()
