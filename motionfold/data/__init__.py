"""Storage, sampling and augmentation for any dataset: files → reader → store → clips."""
