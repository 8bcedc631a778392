"""Torch Clinic: lessons on PyTorch's classic bugs, and their autograder."""
