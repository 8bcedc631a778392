"""The data set draws a new problem, and so a new label, for every sample."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

torch.manual_seed(0)


class Problems(Dataset):
    def __len__(self):
        return 16

    def __getitem__(self, index):
        x = torch.randn(6)
        return x, x[:3].argmax()


train_loader, val_loader = DataLoader(Problems(), 8), DataLoader(Problems(), 8)
model = nn.Linear(6, 3)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(2):
    for x, y in train_loader:
        loss = F.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    with torch.no_grad():
        print(sum(F.cross_entropy(model(x), y).item() for x, y in val_loader))
