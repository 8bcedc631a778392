"""A column of labels is compared with each sample's best classes, and with every class."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
model = nn.Linear(6, 4)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(3, 16, 6):
    loss = F.cross_entropy(model(x), x[:, :4].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
with torch.no_grad():
    x = torch.randn(4, 6)
    scores, labels = model(x), x[:, :4].argmax(1, keepdim=True)
    print((scores.topk(2).indices == labels).sum())
    print((scores.argmax(1, keepdim=True) == torch.arange(4)).sum(0))
