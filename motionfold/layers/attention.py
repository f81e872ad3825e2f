"""The transformer blocks of P4Transformer (Fan et al., CVPR 2021) and PST-Transformer (2023)."""

from torch import Tensor, nn

from motionfold.ops.attention import compute_attention
from motionfold.ops.linear import Linear


class Attention(nn.Module):
    """Multi-head self-attention, followed by a linear layer and a GELU.

    Each head computes o_i = Σ_j A_ij v_j with A = softmax(q kᵀ / √d).

    Args:
        channels: token width C.
        heads: number of attention heads.
        head_channels: width d of each head.
        use_displacements: replace v_j with v_j + W_p (p_j − p_i). With e = W_p p, the result equals
            attention(q, k, v + e) − e, so no pairwise displacement is materialized.
        dropout: dropout probability after the GELU.
    """

    def __init__(
        self, channels: int, heads: int, head_channels: int, use_displacements: bool, dropout: float
    ) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(channels)
        self.to_qkv = Linear(channels, 3 * heads * head_channels, bias=False)
        self.position_map = nn.Linear(3, head_channels, bias=False) if use_displacements else None
        self.to_out: nn.Module = nn.Identity()
        if heads > 1 or head_channels != channels:
            self.to_out = nn.Sequential(
                Linear(heads * head_channels, channels), nn.GELU(), nn.Dropout(dropout)
            )

    def forward(self, tokens: Tensor, points: Tensor) -> Tensor:
        """Map `tokens` (B, L, C) at the coordinates `points` (B, L, 3) to (B, L, C)."""
        qkv = self.to_qkv(self.norm(tokens)).unflatten(-1, (3, self.heads, -1))
        queries, keys, values = (tensor.transpose(1, 2) for tensor in qkv.unbind(dim=2))
        if self.position_map is None:
            output = compute_attention(queries, keys, values)
        else:
            # Centering does not change the result, but reduces cancellation in half precision.
            embeddings = self.position_map(points - points.mean(dim=1, keepdim=True))[:, None]
            output = compute_attention(queries, keys, values + embeddings) - embeddings
        return self.to_out(output.transpose(1, 2).flatten(2))


class TransformerBlock(nn.Module):
    """A pre-norm block: x ← x + attention(x, p), then x ← x + MLP(LN(x)).

    Args:
        attention: the attention layer, which includes its layer norm.
        channels: token width C.
        mlp_channels: hidden width of the MLP.
        dropout: dropout probability after each layer of the MLP.
    """

    def __init__(
        self, attention: Attention, channels: int, mlp_channels: int, dropout: float
    ) -> None:
        super().__init__()
        self.attention = attention
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels),
            Linear(channels, mlp_channels),
            nn.GELU(),
            nn.Dropout(dropout),
            Linear(mlp_channels, channels),
            nn.Dropout(dropout),
        )

    def forward(self, tokens: Tensor, points: Tensor) -> Tensor:
        """Map `tokens` (B, L, C) at the coordinates `points` (B, L, 3) to (B, L, C)."""
        tokens = tokens + self.attention(tokens, points)
        return tokens + self.mlp(tokens)


class Transformer(nn.ModuleList):
    """A sequence of `TransformerBlock` modules."""

    def forward(self, tokens: Tensor, points: Tensor) -> Tensor:
        """Apply the blocks to `tokens` (..., L, C) at the coordinates `points` (..., L, 3).

        All leading dimensions are batch dimensions.
        """
        hidden_states = tokens.flatten(0, -3)
        points = points.flatten(0, -3)
        for block in self:
            hidden_states = block(hidden_states, points)
        return hidden_states.view(tokens.shape)
