"""A study notices when a program or a library that a backend uses is rebuilt."""

import shutil
import subprocess
import sys

import pytest

import qpsvm_bench
from qpsvm_bench.study import programs
from support import python

COMPILER = shutil.which("cc")
pytestmark = pytest.mark.skipif(not COMPILER or sys.platform != "linux", reason="It needs Linux and a C compiler.")
TWO_POINTS = {"X": [[-1.0], [1.0]], "y": [0, 1], "kernel": "linear", "C": 10}


def build(target, source, *flags):
    command = [COMPILER, "-x", "c", "-", "-x", "none", "-o", target, *flags]
    subprocess.run(command, input=source, text=True, check=True)


def test_a_library_is_solved_with_again_once_it_is_rebuilt_even_if_it_had_killed_the_process(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import ctypes, pathlib\n"
        "def solve(qp, request):\n"
        "    return [ctypes.CDLL(str(pathlib.Path(__file__).with_name('half.so'))).tenths() / 10] * qp.n\n"
    )
    study = qpsvm_bench.Study(folder=tmp_path, backends="mine:solve", problem=TWO_POINTS, precondition=False)

    def run_with(body):
        build(tmp_path / "half.so", f"void _exit(int); int tenths(void) {{ {body}; }}", "-shared", "-fPIC")
        return qpsvm_bench.run(study, tmp_path / "out", progress=False)[0]

    assert run_with("_exit(3)")["status"] == "crashed"
    assert (good := run_with("return 5"))["status"] == "optimal"
    assert run_with("return 5") == good


def test_programs_their_libraries_and_their_scripts_are_noted_and_their_data_is_not(tmp_path):
    build(tmp_path / "liblinked.so", "int f(void) { return 0; }", "-shared", "-fPIC")
    build(tmp_path / "direct", "int f(void); int main() { return f(); }", tmp_path / "liblinked.so")
    for name in ("wrapped", "shelled", "bin/named", "unused"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(tmp_path / "direct", tmp_path / name)
    (tmp_path / "wrapper").write_text('#!/bin/sh\nexec "$(dirname "$0")/wrapped"\n')
    (tmp_path / "wrapper").chmod(0o755)
    (tmp_path / "script.py").touch()
    code = """
        import os, pathlib, subprocess, sys
        from qpsvm_bench.study import programs

        journal = programs.Journal(pathlib.Path("journal"), os.getcwd())
        programs.keep_journal(journal.path)
        os.environ["PATH"] += f":{os.getcwd()}/bin"
        subprocess.run(["./unused"], check=True)
        with programs.watching():
            pathlib.Path("qp.txt").write_text("data")
            for command in (["./direct", "qp.txt"], ["./wrapper"], ["named"], [sys.executable, "-S", "script.py"]):
                subprocess.run(command, check=True)
            os.system("./shelled qp.txt > answer.txt")
        print(*(f"{name}={digest}" for name, digest in journal.versions().items()), sep="\\n")
    """
    noted = dict(line.rsplit("=", 1) for line in python(code, cwd=tmp_path).splitlines())
    own = {name.removeprefix("file:./") for name in noted if name.startswith("file:./")}
    assert own == {"direct", "liblinked.so", "wrapper", "wrapped", "shelled", "script.py"}
    assert noted["file:named"] == noted["file:./direct"] == programs.version("file:./direct", str(tmp_path))
    build(tmp_path / "direct", "int main() { return 0; }")
    assert noted["file:./direct"] != programs.version("file:./direct", str(tmp_path))
