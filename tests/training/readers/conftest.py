import pytest

from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.recording import ReadRequest
from vitalgate_training.readers.recordings import read_recordings


@pytest.fixture
def read_all():
    return lambda path, **options: list(read_recordings(path, ReadRequest(DataOptions(**options))))


@pytest.fixture
def read_group(read_all):
    """The channels of a file that holds one recording at one rate."""

    def read(path, **options):
        (recording,) = read_all(path, **options)
        (group,) = recording.groups
        return group

    return read
