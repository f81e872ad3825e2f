"""Networks that map clips to features, independent of any dataset, loss or trainer."""

from motionfold.backbones.base import Backbone, Encoding
from motionfold.backbones.dmtnet import DMTNet
from motionfold.backbones.f_dmtnet import FDMTNet
from motionfold.backbones.gru import SkeletonGRU
from motionfold.backbones.p4transformer import P4Transformer
from motionfold.backbones.pointlstm import PointLSTM
from motionfold.backbones.pptr import PPTr
from motionfold.backbones.pst_transformer import PSTTransformer
from motionfold.backbones.pstnet import PSTNet
from motionfold.backbones.pstnet_pp import PSTNetPP
from motionfold.backbones.sequential_pointnet import SequentialPointNet
from motionfold.backbones.spdnet import SPDNet

__all__ = [
    "Backbone",
    "DMTNet",
    "Encoding",
    "FDMTNet",
    "P4Transformer",
    "PPTr",
    "PSTNet",
    "PSTNetPP",
    "PSTTransformer",
    "PointLSTM",
    "SPDNet",
    "SequentialPointNet",
    "SkeletonGRU",
]
