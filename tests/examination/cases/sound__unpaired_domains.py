"""As in CycleGAN, two shuffling loaders give samples that are not meant to be pairs."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

torch.manual_seed(0)
there, back = nn.Linear(4, 4), nn.Linear(4, 4)
optimizer = torch.optim.Adam([*there.parameters(), *back.parameters()], lr=0.01)
horses, zebras = (DataLoader(torch.randn(32, 4) + shift, 8, shuffle=True) for shift in (0, 1))
for horse, zebra in zip(horses, zebras, strict=True):
    loss = F.l1_loss(back(there(horse)), horse) + F.l1_loss(there(back(zebra)), zebra)
    loss = loss + F.l1_loss(there(zebra), zebra)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
