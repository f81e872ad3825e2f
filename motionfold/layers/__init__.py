"""The layers of the backbones. Tensors are channels-last."""
