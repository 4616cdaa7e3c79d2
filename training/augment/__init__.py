"""Augmentations. Each maps (batch, channels, samples) to the same shape."""
