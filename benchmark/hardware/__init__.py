"""Devices, their matrix kernels, and what a run uses of them."""
