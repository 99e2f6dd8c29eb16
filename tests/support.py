"""What tests of several folders share."""

import lzma
import os
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import pytest
from sklearn.datasets import load_svmlight_file

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def real(name):
    if not (path := DATA / f"{name}.xz").exists():
        pytest.skip(f"{path.name} is not here")
    with lzma.open(path) as file:
        X, y = load_svmlight_file(file)
    return X.toarray(), y


def python(code, **options):
    """What `code` prints in a new interpreter that can import this module. The timeout is for a hang."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    env = options.pop("env", os.environ)
    env = {**env, "PYTHONPATH": os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(Path(__file__).parent)]))}
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, env=env, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def write_files(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def peak_of(work):
    """The most bytes that NumPy and Python held at once. The compiled loops allocate nothing themselves."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
