"""Only a head without a bias is tuned, so the group for biases is empty."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3, bias=False))
matrices = [weight for weight in model[2].parameters() if weight.ndim > 1]
biases = [weight for weight in model[2].parameters() if weight.ndim == 1]
optimizer = torch.optim.AdamW([{"params": matrices}, {"params": biases, "weight_decay": 0}])
for x in torch.randn(4, 16, 6):
    loss = F.cross_entropy(model(x), x[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
