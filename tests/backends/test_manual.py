"""docs/backends.md is all that a plug-in's author has to go by."""

import re
import sys
from contextlib import chdir
from dataclasses import fields
from operator import attrgetter
from pathlib import Path

import pytest
from matplotlib import pyplot
from solver_cases import qp_of

import qpsvm
from qpsvm.testing import check_backend

PAGE = (Path(__file__).parents[2] / "docs" / "backends.md").read_text(encoding="utf-8")


def section(title):
    return PAGE.split(f"### {title}\n")[1].split("\n#")[0]


def names_in_table(title):
    first_cells = re.findall(r"(?m)^\| (`.*?) \|", section(title))
    return {name for cell in first_cells for name in re.findall(r"`(\w+)", cell)}


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    names = {"__name__": __name__}
    with chdir(tmp_path_factory.mktemp("manual")):
        for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
            exec(code, names)
        pyplot.close("all")
        yield names


@pytest.mark.parametrize(
    ("title", "kind"),
    [("The request", qpsvm.Request), ("The answer", qpsvm.Answer), ("An instance", qpsvm.Capabilities)],
)
def test_the_tables_have_every_public_name_and_no_other(title, kind):
    public = {field.name for field in fields(kind)} | {name for name in dir(kind) if not name.startswith("_")}
    assert names_in_table(title) == public


def test_every_claim_and_every_field_of_progress_is_named():
    assert all(f"`{claim.name}`" in section("The answer") for claim in qpsvm.Claim)
    assert f"Progress({', '.join(field.name for field in fields(qpsvm.Progress))})" in section("The request")


def test_every_field_of_the_qp_is_listed_and_all_that_is_listed_is_there():
    listed = names_in_table("The QP") | set(re.findall(r"`(gram\.\w+)", section("The QP")))
    assert listed >= {field.name for field in fields(qpsvm.QP)}
    assert len(attrgetter(*listed)(qp_of())) == len(listed)


def test_the_plugins_conform(examples):
    check_backend(examples["DensePiqp"]())
    check_backend(examples["mine"])


def test_the_external_program_solves_and_its_failures_are_reported(examples):
    external, qp = examples["External"], qp_of("nu_svr")
    assert qpsvm.solve(qp, external()).raw.close(1e-6)
    broken = qpsvm.solve(qp, external((sys.executable, "-c", "exit('no licence')")), precondition=False)
    assert (broken.status, broken.message.strip()) == ("failed", "exit status 1: no licence")
    hanging = external((sys.executable, "-c", "import time; time.sleep(60)"))
    assert qpsvm.solve(qp, hanging, time_limit=0.05).status == "time_limit"


def test_the_recording_plugin_has_a_point_for_each_product(examples):
    assert examples["curves"][0].to_frame().products.tolist() == [*range(1, 201)]
