"""Each batch is the frames of one clip, which share a label, and the clips were shuffled once."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

torch.manual_seed(0)
clip_labels = [0, 0, 1, 1, 1, 0, 0, 0, 1, 1]
clips = [(torch.randn(8, 6) + label, torch.tensor([label] * 8)) for label in clip_labels]
model = nn.Linear(6, 2)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for frames, y in DataLoader(clips, batch_size=1):
    loss = F.cross_entropy(model(frames[0]), y[0])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
