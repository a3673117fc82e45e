import pytest

from tests.edge.history.support import Ward


@pytest.fixture
def ward_with(tmp_path, monkeypatch):
    monkeypatch.setattr("vitalgate_edge.history.writer._PAUSE_S", 0.01)
    wards = []

    def make(*arguments, **options):
        wards.append(Ward(tmp_path, *arguments, **options))
        return wards[-1]

    yield make
    for ward in wards:
        ward.history.close()
