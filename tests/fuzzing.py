"""Seeded damage to files. QPSVM_FUZZ multiplies the number of cases."""

import copy
import math
import os

import qpsvm

SCALE = int(os.environ.get("QPSVM_FUZZ", "1"))
ODD = [None, True, False, 0, 1, -1, 7, 2**31, 2**63, 10**30, 10**400, 0.0, 0.5, -2.5, 1e-320, 1e308, math.nan, math.inf]
ODD += ["", "1", "linear", "poly", "precomputed", "nu_svc", "one_class", "optimal", "crashed", "$\\", "\ud800", "\0"]
ODD += [[], [1], [[]], ["a", "b"], [None, 1, "a"], {}, {"a": 1}]


def with_odd_value(tree, random):
    """A copy of a JSON value, in which one entry at any depth is replaced or removed."""
    node = tree = copy.deepcopy(tree)
    while True:
        key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and random.random() < 0.8):
            break
        node = node[key]
    if random.random() < 0.15:
        del node[key]
    else:
        node[key] = copy.deepcopy(random.choice(ODD))
    return tree


def with_odd_bytes(data, random):
    """A run of the bytes is overwritten, removed, repeated or made longer."""
    start = random.randrange(len(data))
    end = start + random.choice([1, 1, 2, 4, 50])
    new = random.choice([random.randbytes(end - start), b"", data[start:end] * 2, b"9" * (end - start), b"[" * 5000])
    return data[:start] + new + data[end:]


def ending(work, *arguments):
    """Any error that is not one of qpsvm's goes on to fail the test."""
    try:
        work(*arguments)
    except qpsvm.QPSVMError:
        return "refused"
    return "used"
