"""Transforms of frames and clips. Readers import this package, so it must not import torch."""
