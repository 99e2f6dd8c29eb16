"""A damaged results file is reported on, checked and resumed, or gives one of qpsvm's errors."""

import json
from collections import Counter
from pathlib import Path
from random import Random

import pytest

import qpsvm_bench
from fuzzing import SCALE, ending, with_odd_bytes, with_odd_value
from qpsvm_bench._support import machine
from qpsvm_bench.reporting.measures import Measures
from qpsvm_bench.reporting.tables import tables
from qpsvm_bench.study import results

STORED = Path(__file__).with_name("results-format-1.jsonl")
CURVE = {name: [1.0, 0.5] for name in ("seconds", "iterations", "suboptimality", "gap", "infeasibility", "violation")}
TODAYS = {"counts": {"products": 7}, "suboptimality": 1e-9, "test_accuracy": 0.5, "curve": CURVE | {"counts": {}}}
DRAWN_EVERY = 150
"""A whole report takes seconds, nearly all for its figures."""


def odd_field(data, random):
    rows = [json.loads(line) for line in data.splitlines()]
    at = random.randrange(len(rows))
    rows[at] = with_odd_value(rows[at], random)
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def use(folder, draws):
    rows = qpsvm_bench.read(folder)
    assert len(rows.to_frame()) == len(rows)
    for pair in (folder, STORED), (STORED, folder):
        assert str(qpsvm_bench.check(*pair, slowdown=2)).encode()
    with results.writing(folder) as store:
        store.keep(store.old)
    for table in tables(Measures(rows)).values():
        assert (table.latex() + table.csv() + table.markdown()).encode()
    assert "".join(machine.distinct(row["machine"] for row in rows if row["machine"])).encode()
    if draws:
        assert qpsvm_bench.report(folder).exists()


@pytest.mark.parametrize("damage", [with_odd_bytes, odd_field])
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_results_file_is_used_or_refused(damage, tmp_path):
    endings = Counter()
    formats = STORED.read_bytes(), "".join(json.dumps(row | TODAYS) + "\n" for row in qpsvm_bench.read(STORED)).encode()
    for seed in range(40 * SCALE):
        (tmp_path / results.RESULTS).write_bytes(damage(formats[seed % 2], Random(seed)))
        endings[ending(use, tmp_path, (seed + 1) % DRAWN_EVERY == 0)] += 1
    print(endings)
    assert endings.keys() == {"used", "refused"}
