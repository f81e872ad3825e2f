"""Loading of an export as a PyTorch module."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from motionfold.backbones import Encoding
from motionfold.errors import InputError
from motionfold.inference.builder import ClassSpec, CustomClassError, create_factory
from motionfold.inference.export_format import (
    ExportDescription,
    make_corrupt_export_error,
    read_export,
)
from motionfold.utils.state_dict import find_state_dict_mismatch


class ExportedModel(nn.Module):
    """A backbone and an optional head, with the description of their inputs and outputs.

    Args:
        backbone: maps clips to features.
        head: maps features to logits. None for a pre-trained backbone.
        description: content of the export's model.json.
    """

    def __init__(
        self, backbone: nn.Module, head: nn.Module | None, description: ExportDescription
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head
        self.description = description
        self.task = description.task
        self.class_names = description.class_names
        self.vote = description.vote
        self.clip_format = description.clip_format

    def forward(self, clips: Tensor) -> Tensor:
        """Compute the logits of normalized `clips` (B, T, N, 3).

        Returns:
            Logits (B, classes), or (B, T, classes) for segmentation. A model without a head
            returns features (B, T′, N′, C).
        """
        encoding = Encoding(*self.backbone(clips))
        return encoding.features if self.head is None else self.head(encoding.for_head)


def load(
    folder: str | Path, backbone: nn.Module | None = None, head: nn.Module | None = None
) -> ExportedModel:
    """Load an exported model in evaluation mode, without importing any class that it names.

    Args:
        folder: the export directory.
        backbone: module to load the backbone weights into. Required for a custom backbone.
        head: module to load the head weights into. Required for a custom head.
    """
    directory = Path(folder).expanduser()
    export = read_export(directory)
    description = export.description
    try:
        # Weight initialization must not advance the caller's random generator.
        with torch.random.fork_rng(devices=[]):
            if backbone is None:
                backbone = _create_module_factory(description.backbone, directory, "backbone")()
            if head is None and description.head:
                in_channels = getattr(backbone, "summary_channels", None) or backbone.channels
                create_head = _create_module_factory(description.head, directory, "head")
                head = create_head(in_channels, len(description.class_names))
    except (KeyError, TypeError, AttributeError) as error:
        raise make_corrupt_export_error(directory, error) from error
    model = ExportedModel(backbone, head, description)
    if mismatched_key := find_state_dict_mismatch(export.weights, model):
        raise InputError(
            f"The weights in {directory} do not match the model at {mismatched_key}. Construct "
            "the module with the arguments that it was trained with."
        )
    model.load_state_dict(export.weights)
    return model.eval()


def _create_module_factory(
    spec: ClassSpec, directory: Path, parameter_name: str
) -> Callable[..., Any]:
    try:
        return create_factory(spec)
    except CustomClassError as error:
        raise InputError(
            f"{directory} has a custom {parameter_name}, {error.class_path}, and loading does not "
            f"import custom classes. Construct it in Python and pass it to motionfold.load as "
            f"`{parameter_name}`."
        ) from None
