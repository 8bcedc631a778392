"""Attention is given a rate of 0 in both modes, so training may go on in evaluation mode."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Attention(nn.Module):
    def __init__(self, rate):
        super().__init__()
        self.mix, self.head, self.rate = nn.Linear(4, 12), nn.Linear(4, 2), rate

    def forward(self, x):
        rate = self.rate if self.training else 0.0
        x = F.scaled_dot_product_attention(*self.mix(x).chunk(3, -1), dropout_p=rate)
        return self.head(x.mean(1))


model = Attention(rate=0.0)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(4, 8, 5, 4):
    loss = F.cross_entropy(model(x), (x.mean((1, 2)) > 0).long())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    model.eval()
    with torch.no_grad():
        print(model(torch.randn(8, 5, 4)).mean().item())
