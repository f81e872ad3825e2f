"""Reader for the test oracles in tests/oracle_data/.

An oracle has synthetic inputs and weights, and the outputs that the upstream model classes computed
from them in float64. The weights have their upstream names and shapes.
"""

import json
from pathlib import Path

import numpy as np
import torch

from motionfold.inference.upstream_keys import convert_key, convert_state_dict

ORACLE_DIRECTORY = Path(__file__).parents[1] / "oracle_data"
OUTPUT_PREFIXES = ("eval/", "train/", "grad/", "after/")
OUTPUT_TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4}
GRADIENT_TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-3}


def compute_relative_error(actual, expected):
    difference = actual.detach().double().reshape(expected.shape) - expected
    return float(difference.abs().max() / expected.abs().max().clamp(min=1e-300))


class Oracle:
    """The oracle file `name`, whose floating-point arrays are read as tensors of `dtype`.

    Attributes:
        uncompared_keys: the stored outputs that `assert_matches` has not been called with.
    """

    def __init__(self, name, dtype=torch.float64):
        self.arrays = dict(np.load(ORACLE_DIRECTORY / f"{name}.npz"))
        self.config = json.loads(str(self.arrays["config"]))
        self.dtype = dtype
        self.output_tolerance = OUTPUT_TOLERANCES[dtype]
        self.gradient_tolerance = GRADIENT_TOLERANCES[dtype]
        self.uncompared_keys = set(self.find_keys(OUTPUT_PREFIXES))

    def __contains__(self, key):
        return key in self.arrays

    def __getitem__(self, key):
        tensor = torch.from_numpy(self.arrays[key])
        return tensor.to(self.dtype) if tensor.is_floating_point() else tensor.long()

    def find_keys(self, prefix):
        """Return the stored keys that start with `prefix`, a string or a tuple of strings."""
        return [key for key in self.arrays if key.startswith(prefix)]

    def load_weights(self, model):
        """Convert `model` to the oracle's dtype, copy the stored weights into it, and return it."""
        state_dict = model.to(self.dtype).state_dict()
        weights = convert_state_dict(dict(self.iterate_weights()))
        assert set(weights) == {
            key for key in state_dict if not key.endswith("num_batches_tracked")
        }
        for key, weight in weights.items():
            state_dict[key].copy_(torch.from_numpy(weight).reshape(state_dict[key].shape))
        return model

    def assert_matches(self, key, actual):
        """Assert that `actual` equals the stored output `key`; coordinates must match exactly."""
        is_gradient = key.startswith("grad/")
        if key.endswith("/features") and not is_gradient:
            actual = actual[..., :: self.config.get("feature_channel_step", 1)]
        tolerance = self.gradient_tolerance if is_gradient else self.output_tolerance
        if key.endswith("/xyz"):
            tolerance = 0
        expected = torch.from_numpy(self.arrays[key]).double()
        self.uncompared_keys.discard(key)
        assert compute_relative_error(actual, expected) <= tolerance, key

    def assert_gradients_and_buffers_match(self, model):
        """Compare every stored parameter gradient and buffer with that of `model`."""
        gradient_keys = [key for key in self.find_keys("grad/") if "/input/" not in key]
        assert gradient_keys
        for key in gradient_keys:
            parameter = model.get_parameter(convert_key(key.removeprefix("grad/")))
            self.assert_matches(key, parameter.grad)
        for key in self.find_keys("after/"):
            self.assert_matches(key, model.get_buffer(convert_key(key.removeprefix("after/"))))

    def iterate_weights(self):
        """Yield the upstream name and the array of each weight."""
        for weight_index, name in enumerate(map(str, self.arrays["weight_names"])):
            if f"weight/{name}" in self:
                yield name, self.arrays[f"weight/{name}"]
            else:
                yield name, self._generate_weight(weight_index)

    def _generate_weight(self, weight_index):
        """Evaluate the formula whose constants large oracles store instead of their weights."""
        prime = 1_000_003
        size = int(np.prod(json.loads(str(self.arrays["weight_shapes"]))[weight_index]))
        x = (np.arange(size, dtype=np.int64) + 1 + 104_729 * weight_index) % prime
        uniform = 2 * (48_271 * (x * x % prime * x % prime) % prime) / prime - 1
        offset = self.arrays["weight_offset"][weight_index]
        scale = self.arrays["weight_scale"][weight_index]
        return (offset + scale * uniform).astype(np.float32)
