"""The programs of `wide/`, for NumPy, PyTorch, torch.compile and JAX."""
