"""Aggregation of clip logits into class probabilities of a video.

Voting has three steps: convert each clip's logits to a vote, average the votes of a video, and
convert the mean to probabilities. The first and last are separate functions, so that a metric can
accumulate the mean over batches.
"""

from typing import Literal

from torch import Tensor

Vote = Literal["probabilities", "logits"]


def compute_clip_votes(logits: Tensor, vote: Vote) -> Tensor:
    """Convert clip `logits` (..., classes) to the quantity that the method `vote` averages."""
    return logits if vote == "logits" else logits.softmax(dim=-1)


def compute_video_probabilities(mean_votes: Tensor, vote: Vote) -> Tensor:
    """Convert `mean_votes` (..., classes), averaged by the method `vote`, to probabilities."""
    return mean_votes.softmax(dim=-1) if vote == "logits" else mean_votes


def aggregate_clip_logits(logits: Tensor, vote: Vote) -> Tensor:
    """Return a video's probabilities (classes,) from its `logits` (clips, classes) by `vote`."""
    return compute_video_probabilities(compute_clip_votes(logits, vote).mean(dim=0), vote)
