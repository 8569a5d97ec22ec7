import pytest

from tests.support.argilla import argilla  # noqa: F401
from tests.support.browser import page  # noqa: F401


@pytest.fixture(autouse=True)
def _no_server_of_the_developer(monkeypatch):
    monkeypatch.delenv("ARGILLA_API_URL", raising=False)
    monkeypatch.delenv("ARGILLA_API_KEY", raising=False)
