"""One LightningModule per task. Each works with any Trainer and any DataLoader of batches."""

from lightning_modules.classification import Classification
from lightning_modules.pretraining import Pretraining
from lightning_modules.reconstruction import Reconstruction
from lightning_modules.segmentation import Segmentation

__all__ = ["Classification", "Pretraining", "Reconstruction", "Segmentation"]
