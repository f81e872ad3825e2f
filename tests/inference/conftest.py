import pytest

from tests.helpers.commands import TINY_COMPACT
from tests.helpers.exports import train_and_export


@pytest.fixture(scope="session")
def msr_export(tiny_msr, tmp_path_factory):
    """Return the export directory of a compact model trained on `tiny_msr`."""
    directory = tmp_path_factory.mktemp("msr_export")
    return train_and_export(*TINY_COMPACT, f"--data.root={tiny_msr}", directory=directory)
