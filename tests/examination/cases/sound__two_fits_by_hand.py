"""One function fits small targets and then large ones, with no optimizer."""

import torch
import torch.nn.functional as F

torch.manual_seed(0)
x = torch.randn(32, 3)
for y in (x[:, :1], 5e4 * x[:, :1]):
    weight = torch.zeros(3, 1, requires_grad=True)
    for _ in range(8):
        F.mse_loss(x @ weight, y).backward()
        with torch.no_grad():
            weight -= 0.2 * weight.grad
        weight.grad.zero_()
