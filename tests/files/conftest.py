from itertools import count

import pytest

from qpsvm.files import read


@pytest.fixture
def save(tmp_path):
    """Put a text or bytes in a new file, whose name says nothing of its format."""
    numbers = count()

    def save(content):
        path = tmp_path / f"data{next(numbers)}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def load(save):
    return lambda content, **options: read(save(content), **options)
