"""RMSProp with TensorFlow's semantics."""

import copy

import pytest
import torch

from motionfold.errors import InputError
from motionfold.optim.rmsprop import TensorFlowRMSProp


def apply_gradient(optimizer, gradient):
    """Run one step of `optimizer` with `gradient`, and return its only parameter's new value."""
    (parameter,) = optimizer.param_groups[0]["params"]
    parameter.grad = torch.full_like(parameter, gradient)
    optimizer.step()
    return parameter.item()


def create_parameter(value):
    return torch.tensor(value, dtype=torch.float64, requires_grad=True)


def test_rmsprop_steps_match_worked_example():
    parameter = create_parameter(1.0)
    optimizer = TensorFlowRMSProp([parameter], lr=0.1, decay=0.75, momentum=0.5, eps=1.0)
    # s = 0.75·1 + 0.25·9 = 3, so u = 0.1·3 / √(3 + 1).
    assert apply_gradient(optimizer, 3.0) == pytest.approx(1 - 0.15)
    # A new learning rate does not rescale the stored update. s = 0.75·3 + 0.25·36 = 11.25.
    optimizer.param_groups[0]["lr"] = 0.7
    assert apply_gradient(optimizer, -6.0) == pytest.approx(0.85 - (0.5 * 0.15 - 0.7 * 6 / 3.5))


def test_rmsprop_resumes_from_state_dict():
    original = TensorFlowRMSProp([create_parameter(1.0)], momentum=0.9)
    resumed = TensorFlowRMSProp([create_parameter(apply_gradient(original, 3.0))])
    resumed.load_state_dict(copy.deepcopy(original.state_dict()))
    assert apply_gradient(resumed, -2.0) == apply_gradient(original, -2.0)


def test_rmsprop_calls_closure_and_skips_parameters_without_gradient():
    used = create_parameter(1.0)
    unused = create_parameter(1.0)

    def compute_loss():
        loss = used * 1
        loss.backward()
        return loss

    assert TensorFlowRMSProp([used, unused], lr=0.1).step(compute_loss) == 1
    assert (used.item(), unused.item()) == pytest.approx((0.9, 1.0))


@pytest.mark.parametrize(("name", "value"), [("lr", -1), ("decay", 2), ("momentum", 1), ("eps", 0)])
def test_rmsprop_rejects_out_of_range_argument(name, value):
    with pytest.raises(InputError, match=f"`model.optimizer.{name}` must be .* got {value}"):
        TensorFlowRMSProp([create_parameter(1.0)], **{name: value})
