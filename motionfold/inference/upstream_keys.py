"""Conversion of the state dict keys of the upstream MotionPDE implementation."""

import re
from collections.abc import Mapping
from typing import Any

_PSTNET_LAYERS = ["conv1", "conv2a", "conv2b", "conv3a", "conv3b", "conv4"]


def _convert_sequential_key(match: re.Match[str]) -> str:
    # Each upstream unit is three consecutive layers: convolution, batch norm and activation.
    unit_index, layer_index = divmod(int(match[2]), 3)
    layer_name = ("linear", "norm")[layer_index]
    return f"{match[1]}.{unit_index}.{layer_name}"


# Regular expression substitutions, applied in this order.
_SUBSTITUTIONS: list[tuple[str, Any]] = [
    (r"^encoder(\d\w?)\.", r"encoder.conv\1."),
    (r"^(tube_embedding|transformer\d?|pos_embedding)\.", r"encoder.\1."),
    (r"^encoder\.", "backbone."),
    *((rf"\.{name}\.", f".layers.{index}.") for index, name in enumerate(_PSTNET_LAYERS)),
    (r"spatial_conv_d|conv_d\.0", "offset_map"),
    (r"spatial_conv_f", "feature_map"),
    (r"batch_norm|spatial_mlp\.1", "norm"),
    (r"temporal\.weight", "temporal_map.weight"),
    (r"spatial_mlp\.0", "spatial_map"),
    (r"temporal_mlp_(\d)\.0", r"temporal_maps.\1"),
    (r"temporal_mlp_(\d)\.1", r"temporal_norms.\1"),
    # Transformers.
    (r"tube_embedding", "embedding"),
    (r"pos_embedding", "position"),
    (r"1\.fn\.norm", "1.net.0"),
    (r"fn\.fn\.net\.0", "net.1"),
    (r"fn\.fn\.net\.3", "net.4"),
    (r"(fn\.)+", ""),
    (r"transformer2?\.layers", "blocks"),
    (r"transformer1\.layers", "local_blocks"),
    (r"blocks\.(\d+)\.0", r"blocks.\1.attention"),
    (r"blocks\.(\d+)\.1\.net", r"blocks.\1.mlp"),
    (r"spatial_op", "position_map"),
    # PointLSTM.
    (r"(layer_list\.\d)\.0", r"\1.linear"),
    (r"(layer_list\.\d)\.1", r"\1.norm"),
    (r"stage1\.layer_list", "shape_mlp"),
    (r"stage5\.layer_list\.0", "final"),
    (r"stage2", "early_motion"),
    (r"stage4", "late_motion"),
    (r"layer_list\.0", "place_unit"),
    (r"layer_list\.1", "feature_unit"),
    (r"cell_list\.0\.conv", "gates"),
    # SequentialPointNet.
    (r"(net\w+_[ST]\d)\.(\d)", _convert_sequential_key),
    (r"netR_T_S1", "first_mlp"),
    (r"netR_T_S2", "second_mlp"),
    (r"net4DV_T1", "frame_mlp"),
    (r"net4DV_T2\.0", "final"),
    (r"ca_S2", "second_gate"),
    (r"ca_T1", "frame_gate"),
    (r"fc(\d)", lambda match: str(2 * int(match[1]) - 2)),
    # MotionPDE and the heads.
    (r"^solving", "regularizer"),
    (r"projector", "projection"),
    (r"solve\.weights", "solver.spectral_weights"),
    (r"solve\.encode_linear", "solver.to_key_value"),
    (r"solve\.", "solver."),
    (r"head\.linear|mlp_head\.[34]|^fc", "head.classifier"),
    (r"mlp_head\.0", "head.norm"),
    (r"mlp_head\.1", "head.hidden.0"),
]


def convert_key(key: str) -> str:
    """Return the motionfold state dict key that corresponds to the upstream `key`."""
    for pattern, replacement in _SUBSTITUTIONS:
        key = re.sub(pattern, replacement, key)
    return key


def convert_state_dict(state_dict: Mapping[str, Any]) -> dict[str, Any]:
    """Return the upstream `state_dict` with motionfold's keys and without unused weights."""
    weights = {convert_key(key): weight for key, weight in state_dict.items()}
    # The upstream PointLSTM defines stage3 but never calls it.
    weights = {key: weight for key, weight in weights.items() if ".stage3." not in key}
    # Upstream names a model's only transformer stack like the local stack of PPTr.
    if not any(".blocks." in key for key in weights):
        weights = {key.replace("local_blocks", "blocks"): weight for key, weight in weights.items()}
    return weights
