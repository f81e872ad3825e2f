"""Reading of checkpoints of the upstream MotionPDE implementation: config.json and a state dict."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from motionfold import backbones
from motionfold.data.readers.errors import wrap_parse_errors
from motionfold.errors import InputError
from motionfold.heads import ClipHead
from motionfold.inference.builder import ClassSpec
from motionfold.inference.upstream_keys import convert_state_dict

_CONFIG_FILENAME = "config.json"
_POINTLSTM_DOWNSAMPLE = [2, 2, 2]


@dataclass(frozen=True)
class _BackboneMapping:
    """How to construct the backbone that corresponds to an upstream model.

    Attributes:
        backbone_class: the motionfold class.
        config_keys: upstream config key of each constructor argument. A tuple of keys gives a list.
        fixed_arguments: constructor arguments that do not depend on the config.
    """

    backbone_class: type[backbones.Backbone]
    config_keys: Mapping[str, str | tuple[str, ...]]
    fixed_arguments: dict[str, Any] = field(default_factory=dict)


_BALL_QUERY_KEYS = {"radius": "radius", "neighbours": "nsamples"}
_TRANSFORMER_KEYS = _BALL_QUERY_KEYS | {
    "spatial_stride": "spatial_stride",
    "temporal_kernel": "temporal_kernel_size",
    "temporal_stride": "temporal_stride",
    "channels": "dim",
    "depth": "depths",
    "heads": "heads",
    "head_channels": "dim_head",
    "mlp_channels": "mlp_dim",
}
_BACKBONE_MAPPINGS = {
    "PSTNet": _BackboneMapping(backbones.PSTNet, _BALL_QUERY_KEYS),
    "PSTNet_ori": _BackboneMapping(backbones.PSTNet, _BALL_QUERY_KEYS, {"strides": "original_msr"}),
    "PSTTransformer": _BackboneMapping(
        backbones.PSTTransformer, _TRANSFORMER_KEYS | {"dropout": "dropout1"}
    ),
    "P4Transformer": _BackboneMapping(backbones.P4Transformer, _TRANSFORMER_KEYS),
    "PPTr": _BackboneMapping(backbones.PPTr, _TRANSFORMER_KEYS),
    "PointLSTM": _BackboneMapping(
        backbones.PointLSTM,
        {"neighbours": "knn", "lstm_neighbours": "topk", "align_centroids": "offsets"},
    ),
    "SequentialPointNet": _BackboneMapping(
        backbones.SequentialPointNet,
        {
            "centres": ("T_sample_num_level1", "T_sample_num_level2"),
            "neighbours": ("T_knn_K", "T_knn_K2"),
        },
        {"sampled_points": None},
    ),
}


@dataclass(frozen=True)
class UpstreamCheckpoint:
    """An upstream checkpoint, converted to motionfold's classes and keys.

    Attributes:
        model_name: upstream name of the model.
        dataset_name: upstream name of the training dataset, in upper case.
        is_segmentation: whether the config states that the model labels frames.
        clip_arguments: the arguments of `PointClipFormat` that the config defines.
        backbone: class and arguments of the backbone.
        class_count: number of classes, or 0 for a pre-trained backbone.
        weights: state dict of the backbone and the head.
    """

    model_name: str
    dataset_name: str
    is_segmentation: bool
    clip_arguments: dict[str, Any]
    backbone: ClassSpec
    class_count: int
    weights: dict[str, Tensor]


def read_upstream_checkpoint(directory: Path, radius: float | None = None) -> UpstreamCheckpoint:
    """Read and convert an upstream checkpoint.

    Args:
        directory: contains config.json, and model.safetensors or pytorch_model.bin.
        radius: ball query radius to use instead of the one in config.json.
    """
    config_path = directory / _CONFIG_FILENAME
    with wrap_parse_errors(config_path):
        config = dict(json.loads(config_path.read_bytes()))
    mapping = _get_backbone_mapping(config, config_path)
    if radius is not None:
        config["radius"] = radius
    elif "radius" in mapping.config_keys:
        _check_recorded_radius(config, directory)
    backbone_arguments = _convert_backbone_arguments(config, mapping, config_path)

    weights = convert_state_dict(_read_state_dict(directory))
    class_count = len(weights.get("head.classifier.weight", ()))
    backbone = mapping.backbone_class(**backbone_arguments)
    model = nn.ModuleDict({"backbone": backbone})
    if class_count:
        model["head"] = ClipHead(backbone.summary_channels or backbone.channels, class_count)
    return UpstreamCheckpoint(
        model_name=config["model"],
        dataset_name=str(config.get("dataset")).upper(),
        is_segmentation=config.get("task") == "segmentation",
        clip_arguments={
            "frames": config.get("frames_per_clip", 24),
            "frame_stride": config.get("step_between_clips", 1),
            "points": config.get("num_points", 2048),
            "clip_step": config.get("step_between_clips", 1),
        },
        backbone={
            "class_path": f"motionfold.backbones.{mapping.backbone_class.__name__}",
            "init_args": _get_default_arguments(mapping.backbone_class) | backbone_arguments,
        },
        class_count=class_count,
        weights=_load_reshaped_weights(weights, model, directory),
    )


def _get_backbone_mapping(config: dict[str, Any], config_path: Path) -> _BackboneMapping:
    model_name = config.get("model")
    if model_name not in _BACKBONE_MAPPINGS:
        raise InputError(
            f"{config_path} has the model {model_name!r}, expected one of "
            f"{', '.join(_BACKBONE_MAPPINGS)}."
        )
    return _BACKBONE_MAPPINGS[model_name]


def _check_recorded_radius(config: dict[str, Any], directory: Path) -> None:
    if config.get("model_init") and config.get("train_mode") != "two_stage":
        raise InputError(
            f"{directory} was fine-tuned from {config['model_init']}. The upstream code then uses "
            f"the radius of that model, not the recorded {config.get('radius')}. Set `radius` to "
            "the pre-training radius (0.1 in the upstream pre-training)."
        )


def _convert_backbone_arguments(
    config: dict[str, Any], mapping: _BackboneMapping, config_path: Path
) -> dict[str, Any]:
    try:
        arguments = {
            name: config[keys] if isinstance(keys, str) else [config[key] for key in keys]
            for name, keys in mapping.config_keys.items()
        }
    except KeyError as error:
        raise InputError(
            f"{config_path} lacks the key {error}. Use the config that was saved with the weights."
        ) from None
    downsample = config.get("downsample", _POINTLSTM_DOWNSAMPLE)
    if mapping.backbone_class is backbones.PointLSTM and downsample != _POINTLSTM_DOWNSAMPLE:
        raise InputError(
            f"{config_path} has downsample {downsample}, but only {_POINTLSTM_DOWNSAMPLE} can be "
            "imported."
        )
    return mapping.fixed_arguments | arguments


def _read_state_dict(directory: Path) -> dict[str, Tensor]:
    safetensors_path = directory / "model.safetensors"
    if safetensors_path.exists():
        with wrap_parse_errors(safetensors_path):
            return load_file(safetensors_path)
    pickle_path = directory / "pytorch_model.bin"
    with wrap_parse_errors(pickle_path):
        state_dict = torch.load(pickle_path, map_location="cpu", weights_only=True)
        return {key: tensor.detach() for key, tensor in state_dict.items()}


def _load_reshaped_weights(
    weights: dict[str, Tensor], model: nn.Module, directory: Path
) -> dict[str, Tensor]:
    """Copy `weights` into `model`, and return its state dict.

    Dimensions of size 1 are ignored, because upstream uses 1 × 1 convolutions as linear layers.
    """
    state_dict = model.state_dict()
    weights = {key: tensor for key, tensor in weights.items() if not key.startswith("regularizer.")}
    for key in sorted(state_dict.keys() | weights.keys()):
        if key.endswith("num_batches_tracked") and key in state_dict:
            continue
        if (
            key not in state_dict
            or key not in weights
            or weights[key].squeeze().shape != state_dict[key].squeeze().shape
        ):
            raise InputError(
                f"The weights in {directory} do not match its {_CONFIG_FILENAME} at {key}. Use "
                "the config and the weights of the same checkpoint."
            )
        state_dict[key].copy_(weights[key].reshape(state_dict[key].shape))
    return state_dict


def _get_default_arguments(backbone_class: type[backbones.Backbone]) -> dict[str, Any]:
    """Return the constructor defaults of `backbone_class`, including inherited ones."""
    defaults = {}
    for base_class in reversed(backbone_class.__mro__):
        if issubclass(base_class, backbones.Backbone):
            for parameter in inspect.signature(base_class.__init__).parameters.values():
                if parameter.default is not parameter.empty:
                    defaults[parameter.name] = parameter.default
    return defaults
