"""Run cells in real Jupyter kernels: forked where that is safe, in a sandbox, within limits."""

from torchclinic.kernels.level import SandboxLevel, sandbox_level

__all__ = ["SandboxLevel", "sandbox_level"]
