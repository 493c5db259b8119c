"""Finding the number of threads that suits a store's latency, by trying twice as many."""

from __future__ import annotations

_SHORTEST_TRIAL_SECONDS = 0.04
_LONGEST_TRIAL_SECONDS = 1.0
_REST_SECONDS = 3.0
_WORTHWHILE_GAIN = 1.15
_BUSY_SHARE = 0.8
"""Of one core. Beyond it, further threads would only wait for the interpreter's lock."""


class ThreadTuner:
    def __init__(self, threads: int) -> None:
        self.threads = self.most = threads
        self._since: tuple[float, float, int] | None = None
        self._before_trial: tuple[int, float] | None = None
        self._rest_until = 0.0

    def allow(self, first: int, most: int) -> None:
        self.most = max(self.most, most)
        self.threads = max(self.threads, min(first, most))

    def review(self, now: float, cpu: float, finished: int, *, tasks_wait: bool) -> None:
        """Take the clock, the process's CPU time and the number of tasks finished so far."""
        if self._since is None or not tasks_wait:
            self._since, self._before_trial = (now, cpu, finished), None
            return
        elapsed, count = now - self._since[0], finished - self._since[2]
        too_few = count < 2 * self.threads and elapsed < _LONGEST_TRIAL_SECONDS
        if too_few or elapsed < _SHORTEST_TRIAL_SECONDS:
            return
        rate, is_busy = count / elapsed, cpu - self._since[1] > elapsed * _BUSY_SHARE
        before, self._before_trial = self._before_trial, None
        self._since = (now, cpu, finished)
        if before is not None and rate < before[1] * _WORTHWHILE_GAIN:
            self.threads, self._rest_until = before[0], now + _REST_SECONDS
        elif not is_busy and now >= self._rest_until and self.threads < self.most:
            self._before_trial = (self.threads, rate)
            self.threads = min(2 * self.threads, self.most)
