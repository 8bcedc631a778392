"""A detector joins squashed positions and raw scores in one tensor, and the loss parts them."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


class Detector(nn.Linear):
    def forward(self, x):
        raw = super().forward(x)
        return torch.cat([raw[:, :2].sigmoid(), raw[:, 2:]], 1)


model = Detector(6, 6)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(4, 16, 6):
    output = model(x)
    loss = F.mse_loss(output[:, :2], x[:, :2].sigmoid())
    loss += F.binary_cross_entropy_with_logits(output[:, 2], (x[:, 2] > 0).float())
    loss += F.cross_entropy(output[:, 3:], x[:, 3:].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
