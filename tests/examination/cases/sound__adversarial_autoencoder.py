"""The encoder has two optimizers, and the decoder and the critic have one each."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
encoder, decoder, critic = nn.Linear(6, 2), nn.Linear(2, 6), nn.Linear(2, 1)
networks = encoder, decoder, critic, encoder
to_encode, to_decode, to_judge, to_fool = (torch.optim.Adam(n.parameters()) for n in networks)


def descend(loss, *optimizers):
    for network in networks:
        network.zero_grad()
    loss.backward()
    for optimizer in optimizers:
        optimizer.step()


for x in torch.randn(4, 16, 6):
    descend(F.mse_loss(decoder(encoder(x)), x), to_encode, to_decode)
    real, fake = critic(torch.randn(16, 2)), critic(encoder(x).detach())
    descend((F.softplus(-real) + F.softplus(fake)).mean(), to_judge)
    descend(F.softplus(-critic(encoder(x))).mean(), to_fool)
