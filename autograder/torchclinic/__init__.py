"""Torch Clinic: lessons on PyTorch's classic bugs, and their autograder.

In a notebook: `import torchclinic as clinic`.
"""

from torchclinic import views
from torchclinic.checks import raises
from torchclinic.devices import device, gpus

__all__ = ["device", "gpus", "raises", "views"]
