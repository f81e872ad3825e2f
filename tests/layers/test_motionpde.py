"""MotionPDE's paper form and ablations. backbones/test_oracles.py tests the released form."""

import math

import pytest
import torch

from motionfold import MotionPDE
from motionfold.errors import InputError

SMALL_KWARGS = {"hidden_channels": 8, "heads": 2, "tokens": 3, "operators": 4}


def evaluate_paper_equations(model, latent, view):
    head_outputs = []
    for head_rows in (slice(0, 4), slice(4, 8)):
        query = latent @ model.to_query.weight[head_rows].T
        key = view @ model.to_key.weight[head_rows].T
        value = view @ model.to_value.weight[head_rows].T
        head_outputs.append((query @ key.T / math.sqrt(4)).softmax(dim=1) @ value)  # Eq. 8
    u = torch.cat(head_outputs, dim=1)  # Eq. 7
    w = model.spectral_weights
    return w[0] * u.sin() + w[1] * (2 * u).sin() + w[2] * u.cos() + w[3] * (2 * u).cos()  # Eq. 10


def test_paper_form_matches_paper_equations():
    module = MotionPDE(5, **SMALL_KWARGS, form="paper", temperature=0.5, weight=0.3).double()
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter)
    features = torch.randn(2, 4, 6, 5).double()
    solver = module.solver

    def compute_tokens(model, views):
        return torch.cat([evaluate_paper_equations(model, solver.latent, view) for view in views])

    temporal = compute_tokens(solver.temporal, features.amax(dim=2))
    spatial = compute_tokens(solver.spatial, features.amax(dim=1))
    similarity = temporal @ spatial.T / 0.5  # Eq. 17
    losses = [-matrix.log_softmax(dim=1).diagonal().sum() for matrix in (similarity, similarity.T)]
    torch.testing.assert_close(module(features), 0.3 * sum(losses) / 2 / len(features))  # Eq. 19


def test_disabled_spectral_step_equals_zero_spectral_weights():
    full = MotionPDE(5, **SMALL_KWARGS)
    ablated = MotionPDE(5, **SMALL_KWARGS, spectral=False)
    assert ablated.load_state_dict(full.state_dict(), strict=False).unexpected_keys
    features = torch.randn(2, 4, 6, 5)
    assert full(features) != ablated(features)
    torch.nn.init.zeros_(full.solver.spectral_weights)
    torch.testing.assert_close(full(features), ablated(features))


@pytest.mark.parametrize("temporal_pooling", [True, False])
def test_loss_depends_on_point_order_only_with_temporal_pooling(temporal_pooling):
    module = MotionPDE(5, **SMALL_KWARGS, temporal_pooling=temporal_pooling)
    features = torch.randn(2, 4, 6, 5)
    reordered = torch.cat([features[:, :2], features[:, 2:].flip(2)], dim=1)
    assert torch.allclose(module(features), module(reordered), atol=1e-6) != temporal_pooling


@pytest.mark.parametrize("form", ["released", "paper"])
@pytest.mark.parametrize("kwargs", [{}, {"spectral": False}, {"temporal_pooling": False}])
def test_autocast_loss_is_float32_with_gradients_for_all_parameters(form, kwargs):
    module = MotionPDE(5, **SMALL_KWARGS, form=form, **kwargs)
    with torch.autocast("cpu", torch.bfloat16):
        loss = module(torch.randn(2, 4, 6, 5).bfloat16())
    assert loss.dtype == torch.float32
    gradients = torch.autograd.grad(loss, list(module.parameters()))
    assert all(gradient.abs().max() > 0 for gradient in gradients)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"heads": 7}, "heads`, got 7"),
        ({"temperature": 0}, "temperature` must be positive, got 0"),
        ({"form": "paper", "operators": 3}, "operators` must be even"),
    ],
)
def test_motionpde_rejects_invalid_arguments(kwargs, message):
    with pytest.raises(InputError, match=message):
        MotionPDE(5, **kwargs)
