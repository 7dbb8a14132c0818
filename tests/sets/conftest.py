import sys

import pytest


@pytest.fixture(autouse=True)
def _ranks_meet_on_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
