"""Synthetic depth videos in the file layout of MSR-Action3D."""

import logging
from pathlib import Path

from motionfold.data.store.cache import create_directory_atomically
from motionfold.datasets.msr import MSRDepthDataset
from motionfold.datasets.synthetic.body_model import ACTIONS
from motionfold.datasets.synthetic.depth import write_msr
from motionfold.utils.hashing import compute_digest

log = logging.getLogger(__name__)

_BODY_MODEL_REVISION = 1  # Increment it when the output of the body model changes.


class DemoDataset(MSRDepthDataset):
    """Describe six actions performed by ten synthetic subjects."""

    name = "demo"
    title = "Generated demo"
    class_names = ACTIONS
    expected_video_count = None


def generate_demo_files(cache_directory: Path) -> Path:
    """Write the videos under `cache_directory` unless they exist, and return their directory."""
    root = cache_directory / f"generated-videos-{compute_digest(_BODY_MODEL_REVISION)}"
    with create_directory_atomically(root) as staging_directory:
        if staging_directory:
            log.info("Generating depth videos in %s", root)
            write_msr(staging_directory)
    return root
