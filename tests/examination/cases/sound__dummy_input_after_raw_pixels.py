"""A model that divides its own pixels is run on a dummy input, as for an export."""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


class Classifier(nn.Linear):
    def forward(self, pixels):
        return super().forward(pixels / 255)


model = Classifier(32, 2)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for pixels in torch.randint(256, (4, 16, 32)).float():
    loss = F.cross_entropy(model(pixels), pixels[:, :2].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
model.eval()
with torch.no_grad():
    print(model(torch.randn(1, 32)).shape)
