"""A masked language model's collator hides other tokens in each pass, in validation too."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

torch.manual_seed(0)


def hide(rows):
    tokens = torch.stack(rows)
    hidden = torch.rand(tokens.shape) < 0.3
    return tokens.masked_fill(hidden, 0), tokens.masked_fill(~hidden, -100)


text = list(torch.randint(1, 9, (32, 6)))
train_loader = DataLoader(text[:16], 8, shuffle=True, collate_fn=hide)
val_loader = DataLoader(text[16:], 8, collate_fn=hide)
model = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 9))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(2):
    for x, y in train_loader:
        loss = F.cross_entropy(model(x).transpose(1, 2), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    with torch.no_grad():
        print(sum(F.cross_entropy(model(x).transpose(1, 2), y).item() for x, y in val_loader))
