"""Fixtures that convert recordings in the test's own process. Starting a worker takes longer than most tests."""

import pytest

from undercroft.data import conversion


@pytest.fixture
def real_workers():
    """A test that asks for this keeps the worker processes."""


@pytest.fixture(autouse=True)
def inline_imports(request, monkeypatch):
    if "real_workers" not in request.fixturenames:
        monkeypatch.setattr(conversion, "run_jobs", lambda jobs, workers: enumerate(job() for job in jobs))
