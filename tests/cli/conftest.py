from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("line.csv").write_text("x,y\n1,no\n2,no\n3,yes\n4,yes\n")
