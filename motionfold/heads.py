"""Classification heads, which map features (B, T′, N′, C) to clip logits or frame logits."""

from typing import Literal, override

from torch import Tensor, nn

from motionfold.layers.batch_norm import BatchNorm
from motionfold.utils.init_args import ConfigurableModule

Pooling = Literal["max", "mean_max"]

_NORM_CLASSES = {"none": nn.Identity, "layer": nn.LayerNorm, "batch": BatchNorm}


class ClipHead(ConfigurableModule):
    """Pool the features of a clip and classify them. The default is MotionPDE's: max, then linear.

    Args:
        channels: width of the backbone's features.
        classes: number of logits.
        pooling: "max" takes the maximum over points and frames. "mean_max", as in the original
            PSTNet, takes the mean over points and then the maximum over frames.
        norm: normalization of the pooled features.
        hidden_channels: width of a hidden layer before the classifier, or None for no such layer.
        activation: activation function of the hidden layer.
        dropout: dropout probability before the classifier.
    """

    def __init__(
        self,
        channels: int,
        classes: int,
        pooling: Pooling = "max",
        norm: Literal["none", "layer", "batch"] = "none",
        hidden_channels: int | None = None,
        activation: Literal["gelu", "relu"] = "gelu",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.pooling = pooling
        self.norm = _NORM_CLASSES[norm](channels)
        self.hidden = nn.Sequential()
        if hidden_channels:
            self.hidden.append(nn.Linear(channels, hidden_channels))
            self.hidden.append(nn.GELU() if activation == "gelu" else nn.ReLU())
        self.dropout = nn.Dropout(dropout)
        self.classifier = nn.Linear(hidden_channels or channels, classes)

    def forward(self, features: Tensor) -> Tensor:
        """Map `features` (B, T′, N′, C) to logits (B, classes)."""
        tokens = features.flatten(1, 2) if self.pooling == "max" else features.mean(dim=2)
        return self._compute_logits(tokens.max(dim=1).values)

    def _compute_logits(self, pooled: Tensor) -> Tensor:
        """Map `pooled` features (R, C) to logits (R, classes)."""
        return self.classifier(self.dropout(self.hidden(self.norm(pooled))))


class FrameHead(ClipHead):
    """Pool the points of each frame and classify that frame. It takes `ClipHead`'s arguments."""

    @override
    def forward(self, features: Tensor) -> Tensor:
        """Map `features` (B, T′, N′, C) to logits (B, T′, classes)."""
        pooled = features.max(dim=2).values if self.pooling == "max" else features.mean(dim=2)
        return self._compute_logits(pooled.flatten(0, 1)).unflatten(0, pooled.shape[:2])
