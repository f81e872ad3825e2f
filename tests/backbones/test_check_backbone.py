"""Validation of custom backbones with `motionfold.check_backbone`."""

import pytest
from torch import nn

import motionfold
from motionfold.errors import InputError
from tests.helpers.distributed import TorchBatchNormBackbone


@pytest.mark.parametrize(
    ("make_output", "message"),
    [
        (lambda features, clips: features, "must return"),
        (lambda features, clips: (features.movedim(3, 1), clips), "returned features of shape"),
        (lambda features, clips: (features, clips[:, :1]), "returned points of shape"),
        (lambda features, clips: (features.detach(), clips), "do not require a gradient"),
        (lambda features, clips: (features + features.mean(dim=0), clips), "other clips"),
    ],
)
def test_check_backbone_reports_invalid_output(make_output, message):
    class InvalidBackbone(TorchBatchNormBackbone):
        def forward(self, clips):
            return make_output(super().forward(clips)[0], clips)

    with pytest.raises(InputError, match=message):
        motionfold.check_backbone(InvalidBackbone())


def test_check_backbone_reports_unused_parameters():
    backbone = TorchBatchNormBackbone()
    assert motionfold.check_backbone(backbone, frames=3, points=10) == (3, 10, 8)
    backbone.extra = nn.Linear(1, 1)
    with pytest.raises(InputError, match=r"unused parameters.*extra\.weight"):
        motionfold.check_backbone(backbone)
