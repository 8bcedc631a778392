"""A second round of training adds the test inputs, with the model's own labels for them."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
model = nn.Linear(6, 3)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)


def train(rows):
    for x, y in DataLoader(rows, 16, shuffle=True):
        loss = F.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


train(TensorDataset(inputs[:32], labels[:32]))
with torch.no_grad():
    guesses = model(inputs[32:]).argmax(1)
train(TensorDataset(inputs, torch.cat([labels[:32], guesses])))
test_loader = DataLoader(TensorDataset(inputs[32:], labels[32:]), 16)
with torch.no_grad():
    print(sum(F.cross_entropy(model(x), y).item() for x, y in test_loader))
