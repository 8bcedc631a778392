"""Domain adaptation trains on the target's inputs, and only validation reads their labels."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
source = TensorDataset(inputs, labels)
target = TensorDataset(inputs + 1, labels)
val_loader = DataLoader(TensorDataset(*target[:32]), 16)
model = nn.Linear(6, 3)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for (x, y), (other, _) in zip(DataLoader(source, 16), DataLoader(target, 16), strict=True):
    scores = model(x)
    loss = F.cross_entropy(scores, y) + (scores - model(other)).mean(0).square().sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
with torch.no_grad():
    print(sum(F.cross_entropy(model(x), y).item() for x, y in val_loader))
