"""scikit-learn's own tests of its SVMs, with ours in their place."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import sklearn
from swap import LISTED_FOR


def test_four_in_five_pass_and_each_other_has_its_reason(tmp_path):
    command = [sys.executable, "-m", "pytest", "-p", "swap", "--pyargs", "sklearn.svm.tests", "--tb=line", "-q"]
    command += ["-c", os.devnull, "--rootdir=.", "--junitxml=report.xml"]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=600, check=False)
    ours = [case for case in ElementTree.parse(tmp_path / "report.xml").iter("testcase") if case.findall("*/property")]
    passed = [case for case in ours if not {child.tag for child in case} & {"failure", "error", "skipped"}]
    assert len(passed) >= 0.8 * len(ours) > 100, done.stdout
    if sklearn.__version__.startswith(LISTED_FOR):
        assert done.returncode == 0, done.stdout
