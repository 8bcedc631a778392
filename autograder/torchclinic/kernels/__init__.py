"""Run cells in real Jupyter kernels, within limits, directly or under nbval."""
