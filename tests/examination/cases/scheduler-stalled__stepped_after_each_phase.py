"""A schedule that counts batches is stepped once after training and once after validation."""

import os

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

BROKEN = os.environ["BROKEN"] == "1"
torch.manual_seed(0)
inputs = torch.randn(64, 6)
labels = inputs[:, :3].argmax(1)
model = nn.Linear(6, 3)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
loader = DataLoader(TensorDataset(inputs, labels), 10, shuffle=True)
scheduler = torch.optim.lr_scheduler.OneCycleLR(
    optimizer, 0.01, epochs=2, steps_per_epoch=len(loader)
)
for phase in ["train", "val"] * 2:
    for x, y in loader if phase == "train" else ():
        loss = F.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if not BROKEN:
            scheduler.step()
    if BROKEN:
        scheduler.step()
