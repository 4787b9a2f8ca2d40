"""A user's PyTorch module, for `model.torch`."""
