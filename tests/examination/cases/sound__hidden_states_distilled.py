"""A student's hidden layer, which ends in dropout, is also matched to its teacher's."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
teacher = nn.Linear(6, 8).requires_grad_(False).eval()
model = nn.ModuleList([nn.Sequential(nn.Linear(6, 8), nn.Dropout(0.1)), nn.Linear(8, 3)])
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(4, 16, 6):
    hidden = model[0](x)
    loss = F.cross_entropy(model[1](hidden), x[:, :3].argmax(1)) + F.mse_loss(hidden, teacher(x))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
