"""Calling the `qpsvm` command."""

import json

import pytest
from click.testing import CliRunner

from qpsvm.cli import main


def run(*words, code=0, **how):
    result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False, **how)
    assert result.exit_code == code, result.output
    return result


def run_json(*words, **how):
    return json.loads(run(*words, "--json", **how).stdout, parse_constant=pytest.fail)
