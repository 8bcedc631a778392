"""Validation flips its images at random, and their boxes with them."""

import os

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

BROKEN = os.environ["BROKEN"] == "1"
torch.manual_seed(0)
images, boxes = torch.randn(16, 3, 2, 2), torch.rand(16, 4)


class Objects(Dataset):
    def __init__(self, flips):
        self.flips = flips

    def __len__(self):
        return len(images)

    def __getitem__(self, index):
        if self.flips and torch.rand(()) < 0.5:
            return images[index].flip(2), index % 2, 1 - boxes[index]
        return images[index], index % 2, boxes[index]


def loss_of(x, y, box):
    outputs = model(x)
    return F.cross_entropy(outputs[:, :2], y) + F.mse_loss(outputs[:, 2:], box)


model = nn.Sequential(nn.Flatten(), nn.Linear(12, 6))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
loader = DataLoader(Objects(flips=BROKEN), 8)
for _ in range(2):
    loss = loss_of(torch.randn(8, 3, 2, 2), torch.arange(8) % 2, torch.rand(8, 4))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    with torch.no_grad():
        print(sum(loss_of(*batch).item() for batch in loader))
