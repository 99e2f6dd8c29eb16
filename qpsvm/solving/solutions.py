"""The solutions of many QPs, as arrays. One that needed no attention of its own is built when it is asked for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from qpsvm._util.arrays import Array, Index, Mask, read_only
from qpsvm._util.segments import Segments
from qpsvm.qp.certificate import Certificates
from qpsvm.qp.convexity import Convexity
from qpsvm.solving.protocol import Claim
from qpsvm.solving.solution import Attempt, Solution, Status, Timings


class Together(NamedTuple):
    """The rest of what is known of QPs whose first answers were certified as a batch. They share its time equally."""

    backend: str
    tol: float
    timings: Timings
    convexity: list[Convexity]


class Solutions(Sequence[Solution]):
    def __init__(
        self,
        segments: Segments,
        alpha: Array,
        certificates: Certificates,
        certified: Mask,
        iterations: Index,
        together: Together | None = None,
    ) -> None:
        self.segments, self.alpha, self.certificates = segments, alpha, certificates
        self.certified, self.iterations, self._together = certified, iterations, together
        self.built: dict[int, Solution] = {}
        """Those that exist as objects, among them all that have a witness or are not certified."""
        self.sums: Array | None = None
        """`Batch.sums`, for folds that were all judged together. It covers each row that any fold gives weight.

        A search of several pairs has no use for it, since they also vote on other classes' rows.
        """

    @classmethod
    def blank(cls, segments: Segments, equalities: int) -> Solutions:
        alpha, count = np.zeros(segments.starts[-1]), segments.count
        return cls(
            segments, alpha, Certificates.blank(count, equalities), np.zeros(count, bool), np.zeros(count, np.intp)
        )

    @classmethod
    def of(cls, solutions: Sequence[Solution]) -> Solutions:
        if isinstance(solutions, Solutions):
            return solutions.closed()
        equalities = max(len(each.certificate.multipliers) for each in solutions)
        whole = cls.blank(Segments([len(each.alpha) for each in solutions]), equalities)
        for k, solution in enumerate(solutions):
            whole.put(k, solution)
        return whole.closed()

    @classmethod
    def joined(cls, parts: list[Solutions]) -> Solutions:
        """Of batches that were solved alike."""
        if len(parts) == 1:
            return parts[0]
        tables = [part.certificates for part in parts]
        certificates = Certificates(np.hstack([t.figures for t in tables]), np.vstack([t.multipliers for t in tables]))
        alpha, certified, iterations = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("alpha", "certified", "iterations")
        )
        whole = cls(Segments(np.concatenate([part.segments.sizes for part in parts])), alpha, certificates, certified,
                    iterations)  # fmt: skip
        if len(sums := [part.sums for part in parts if part.sums is not None]) == len(parts):
            whole.sums = np.concatenate(sums)
        convexity: list[Convexity] = []
        for part in parts:
            whole.built |= {len(convexity) + k: solution for k, solution in part.built.items()}
            convexity += part._together.convexity if part._together else [Convexity.UNVERIFIED] * len(part)
            whole._together = part._together._replace(convexity=convexity) if part._together else whole._together
        return whole

    def link(self, place: int, chain: int) -> Solutions:
        """Of the QPs at one place in each chain of that length."""
        if chain == 1:
            return self
        own, table = slice(place, None, chain), self.certificates
        segments, variables = self.segments.take(np.arange(len(self))[own])
        certificates = Certificates(table.figures[:, own], table.multipliers[own])
        together = self._together and self._together._replace(convexity=self._together.convexity[own])
        part = Solutions(
            segments, self.alpha[variables], certificates, self.certified[own], self.iterations[own], together
        )
        part.built = {k // chain: solution for k, solution in self.built.items() if k % chain == place}
        return part

    def closed(self) -> Solutions:
        """Once every QP has its solution."""
        self.alpha.setflags(write=False)
        return self

    def __len__(self) -> int:
        return self.segments.count

    def put(self, k: int, solution: Solution) -> None:
        self.built[k], self.certificates[k], self.certified[k] = solution, solution.certificate, solution.certified
        self.alpha[self.segments[k]], self.iterations[k] = solution.alpha, solution.iterations or 0
        self.sums = None

    def __getitem__(self, k: Any) -> Any:
        k = range(len(self))[k]
        if isinstance(k, range):
            return tuple(map(self.__getitem__, k))
        return self.built.get(k) or self.built.setdefault(k, self._build(k))

    def __repr__(self) -> str:
        return repr(tuple(self))

    def _build(self, k: int) -> Solution:
        assert self._together is not None
        (backend, tol, timings, convexity), certificate = self._together, self.certificates[k]
        steps = int(self.iterations[k])
        return Solution(
            alpha=read_only(self.alpha[self.segments[k]]),
            status=Status.OPTIMAL if convexity[k].convex else Status.STATIONARY,
            certificate=certificate,
            raw=certificate,
            rescued=False,
            backend=backend,
            iterations=steps,
            timings=Timings(timings),
            claim=Claim.SOLVED,
            message="",
            attempts=(Attempt(backend, Claim.SOLVED, tol, False, certificate.gap, certificate.infeasibility, steps),),
            convexity=convexity[k],
        )
