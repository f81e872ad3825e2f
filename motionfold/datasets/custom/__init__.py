"""Custom datasets, which a CSV manifest or a directory per class describes."""
