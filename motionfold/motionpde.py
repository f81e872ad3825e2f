"""MotionPDE: a contrastive regularizer that aligns the temporal and spatial views of a clip.

Equation numbers refer to the MotionPDE paper. The released code, which produced the paper's tables,
differs from those equations; the `form` argument selects one of the two.
"""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from motionfold import ranks
from motionfold.errors import InputError
from motionfold.layers.pooled_projection import project_and_pool
from motionfold.ops.linear import Linear
from motionfold.ops.precision import multiply_full_precision
from motionfold.utils.init_args import ConfigurableModule

_INITIAL_STD = 0.02


class MotionPDE(ConfigurableModule):
    """Map backbone features (B, T′, N′, C) to the weighted loss λℓ, to be added to the task loss.

    The spatial view pools equal point indices across frames, so the backbone's point order must
    be defined. The negatives are the other tokens of the batch, on all ranks within
    `ranks.sharing`. After a call, the attribute `alignment` is the mean cosine similarity of the
    matching tokens of the two views.

    Args:
        channels: C, the width of the backbone's features.
        hidden_channels: D, the width of the latent tokens.
        heads: number of cross-attention heads.
        tokens: L, the number of latent tokens per view.
        operators: O. The released form has O frequencies; the paper form has O / 2.
        temperature: τ, the temperature of the contrastive loss.
        weight: λ, the weight of the loss.
        label_smoothing: label smoothing of the contrastive targets, from 0 to 1.
        spectral: if False, omit the spectral step (Table VII).
        temporal_pooling: if False, the spatial view consists of all T′N′ features (Table VIII).
        form: "released" for the authors' code; "paper" for equations 5 to 19.
    """

    def __init__(
        self,
        channels: int,
        hidden_channels: int = 256,
        heads: int = 8,
        tokens: int = 4,
        operators: int = 16,
        temperature: float = 0.1,
        weight: float = 0.1,
        label_smoothing: float = 0.0,
        spectral: bool = True,
        temporal_pooling: bool = True,
        form: Literal["released", "paper"] = "released",
    ) -> None:
        super().__init__()
        for argument_name, value in (
            ("hidden_channels", hidden_channels),
            ("heads", heads),
            ("tokens", tokens),
            ("operators", operators),
            ("temperature", temperature),
        ):
            if value <= 0:
                raise InputError(
                    f"`model.regularizer.{argument_name}` must be positive, got {value}."
                )
        if not 0 <= label_smoothing <= 1:
            raise InputError(
                "`model.regularizer.label_smoothing` must be between 0 and 1, "
                f"got {label_smoothing}."
            )
        if hidden_channels % heads:
            raise InputError(
                f"`model.regularizer.hidden_channels` ({hidden_channels}) must be a multiple of "
                f"`model.regularizer.heads`, got {heads} heads."
            )
        if form not in ("released", "paper"):
            raise InputError(
                f"`model.regularizer.form` must be 'released' or 'paper', got {form!r}."
            )
        self.temperature = temperature
        self.weight = weight
        self.label_smoothing = label_smoothing
        self.temporal_pooling = temporal_pooling
        self.form = form
        operator_count = operators if spectral else 0
        self.projection: nn.Module
        self.solver: nn.Module
        if form == "released":
            self.projection = Linear(channels, hidden_channels)
            self.solver = _ReleasedSolver(hidden_channels, heads, tokens, operator_count)
        else:
            self.projection = nn.Identity()
            self.solver = _PaperSolver(channels, hidden_channels, heads, tokens, operator_count)

    def forward(self, features: Tensor) -> Tensor:
        """Return the weighted loss λℓ of `features` (B, T′, N′, C), and update `alignment`."""
        views = ranks.all_gather_with_grad(torch.stack(self.compute_views(features), dim=1))
        temporal, spatial = views.unbind(dim=1)
        self.alignment = functional.cosine_similarity(temporal, spatial, dim=2).mean().detach()
        return self.weight * self.compute_contrastive_loss(temporal, spatial)

    def compute_views(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return M_T(u, F_t) and M_S(u, F_s) of Eq. 16, each (B, L, D), for `features`."""
        if features.ndim != 4:
            raise InputError(
                f"MotionPDE's `features` must have shape (B, T, N, C), got {tuple(features.shape)}."
                " Keep the frame and point dimensions, with channels last."
            )
        if self.temporal_pooling:
            return self.solver(*project_and_pool(features, self.projection))
        features = self.projection(features)
        return self.solver(features.max(dim=2).values, features.flatten(1, 2))

    def compute_contrastive_loss(self, temporal: Tensor, spatial: Tensor) -> Tensor:
        """Return ℓ = ½ (CE(S) + CE(Sᵀ)) with S = M_T M_Sᵀ / τ over all BL tokens (Eqs. 17 to 19).

        The released form uses cosine similarities and the mean over tokens. The paper form uses dot
        products and the sum over a clip's tokens, which is averaged over the clips here.

        Args:
            temporal: M_T, (B, L, D).
            spatial: M_S, (B, L, D).
        """
        dtype = torch.promote_types(temporal.dtype, torch.float32)
        temporal_tokens = temporal.flatten(0, 1).to(dtype)
        spatial_tokens = spatial.flatten(0, 1).to(dtype)
        with torch.autocast(temporal.device.type, enabled=False):
            if self.form == "released":
                temporal_tokens = functional.normalize(temporal_tokens)
                spatial_tokens = functional.normalize(spatial_tokens)
            similarity = (
                multiply_full_precision(temporal_tokens, spatial_tokens.T) / self.temperature
            )
            targets = torch.arange(len(similarity), device=similarity.device)
            row_loss, column_loss = (
                functional.cross_entropy(logits, targets, label_smoothing=self.label_smoothing)
                for logits in (similarity, similarity.T)
            )
        reduction_factor = temporal.shape[1] if self.form == "paper" else 1
        return (row_loss + column_loss) / 2 * reduction_factor


def _create_normal_parameter(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape) * _INITIAL_STD)


def _evaluate_fourier_series(latent: Tensor, frequencies: Tensor, weights: Tensor) -> Tensor:
    """Return Σ_j w_j sin(ω_j u) + w_{J+j} cos(ω_j u) for `latent` u and J `frequencies` ω.

    `weights` w has the shape (2J,) or (D, 2J).
    """
    angles = latent[..., None] * frequencies
    return (torch.cat([angles.sin(), angles.cos()], dim=-1) * weights).sum(dim=-1)


class _ReleasedSolver(nn.Module):
    """The solver of the released code, with one set of weights for both views.

    Each head computes u = U + softmax(U Kᵀ) V, where one linear layer, shared by all heads, maps
    the head's channels to [K; V]. The output is u plus a Fourier series of u, with the frequencies
    πj / O and per-channel weights. An `operator_count` O of 0 omits the series.
    """

    def __init__(self, channels: int, heads: int, token_count: int, operator_count: int) -> None:
        super().__init__()
        self.operator_count = operator_count
        head_channels = channels // heads
        self.latent = _create_normal_parameter(heads, token_count, head_channels)
        self.to_key_value = nn.Linear(head_channels, 2 * head_channels)
        if operator_count:
            self.spectral_weights = _create_normal_parameter(channels, 2 * operator_count)

    def forward(self, per_frame: Tensor, per_point: Tensor) -> tuple[Tensor, Tensor]:
        """Map the views `per_frame` (B, T, D) and `per_point` (B, N, D) to tokens (B, L, D)."""
        latent = torch.stack([self._apply_attention(per_frame), self._apply_attention(per_point)])
        if self.operator_count:
            indices = torch.arange(self.operator_count, device=latent.device, dtype=latent.dtype)
            frequencies = indices * (math.pi / self.operator_count)
            latent = latent + _evaluate_fourier_series(latent, frequencies, self.spectral_weights)
        temporal, spatial = latent
        return temporal, spatial

    def _apply_attention(self, view: Tensor) -> Tensor:
        head_inputs = _split_heads(view, len(self.latent))
        keys, values = self.to_key_value(head_inputs).chunk(2, dim=-1)
        latent = self.latent + (self.latent @ keys.mT).softmax(dim=-1) @ values
        return latent.transpose(1, 2).flatten(2)


class _PaperSolver(nn.Module):
    """The paper's M_T and M_S, which share the architecture and the latent u but no weights."""

    def __init__(
        self, in_channels: int, channels: int, heads: int, token_count: int, operator_count: int
    ) -> None:
        super().__init__()
        if operator_count % 2:
            raise InputError(
                "`model.regularizer.operators` must be even in the paper form, "
                f"got {operator_count}."
            )
        self.latent = _create_normal_parameter(token_count, channels)
        self.temporal = _PaperViewModel(in_channels, channels, heads, operator_count)
        self.spatial = _PaperViewModel(in_channels, channels, heads, operator_count)

    def forward(self, per_frame: Tensor, per_point: Tensor) -> tuple[Tensor, Tensor]:
        """Map the views `per_frame` (B, T, C) and `per_point` (B, N, C) to tokens (B, L, D)."""
        return self.temporal(self.latent, per_frame), self.spatial(self.latent, per_point)


class _PaperViewModel(nn.Module):
    """u_F = MHCA(u, F) (Eqs. 7, 8), then Σ_k w_k sin(k u_F) + w′_k cos(k u_F) (Eqs. 10 to 12)."""

    def __init__(self, in_channels: int, channels: int, heads: int, operator_count: int) -> None:
        super().__init__()
        self.heads = heads
        self.operator_count = operator_count
        self.to_query = nn.Linear(channels, channels, bias=False)
        self.to_key = Linear(in_channels, channels, bias=False)
        self.to_value = Linear(in_channels, channels, bias=False)
        if operator_count:
            self.spectral_weights = _create_normal_parameter(operator_count)

    def forward(self, latent: Tensor, view: Tensor) -> Tensor:
        """Map `latent` u (L, D) and `view` F (B, length, C) to tokens (B, L, D)."""
        qkv = (self.to_query(latent)[None], self.to_key(view), self.to_value(view))
        queries, keys, values = (_split_heads(tensor, self.heads) for tensor in qkv)
        attention = (queries @ keys.mT / math.sqrt(keys.shape[-1])).softmax(dim=-1)
        output = (attention @ values).transpose(1, 2).flatten(2).to(latent.dtype)
        if not self.operator_count:
            return output
        frequencies = torch.arange(1, self.operator_count // 2 + 1, device=output.device)
        return _evaluate_fourier_series(output, frequencies, self.spectral_weights)


def _split_heads(tokens: Tensor, heads: int) -> Tensor:
    """Reshape `tokens` (B, L, D) to (B, `heads`, L, D / `heads`)."""
    return tokens.unflatten(-1, (heads, -1)).transpose(1, 2)
