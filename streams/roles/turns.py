"""When an updater scores each shard, and how much. Times are seconds on a monotonic clock."""

from dataclasses import dataclass
from enum import Enum

from shelfcast.models.core.log.record import Record


class Load(Enum):
    """How busy the worker is. The value is how long touched rows then gather, so that one call to
    the model serves many."""

    LIVE = 0.05
    # Records wait, or a tick is being carried out. Those go first, but not for long.
    BUSY = 0.3
    # Most drafts would be replaced within moments, so few are made.
    BACKLOG = 5


_TOUCHED, _TOUCHED_IN_BACKLOG = 16_000, 2_000
# Stale rows: beside touched ones, so that they never starve; in a gap between sales; when quiet.
_STALE_BESIDE, _STALE_BETWEEN, _STALE_ALONE = 256, 1_024, 8_192
# Stale rows go beside touched ones this seldom, since every sale waits for them.
_BESIDE_SECONDS = 1
# Ingest marks its records while it has a backlog. After this long without one, it may have died.
_BACKLOG_MEMORY_SECONDS = 3
# After an hour closes, the sweep waits for the pool's totals, which would age every row again.
_POOL_SECONDS = 4
# After this long without events, drafts are fitted to their suppliers' limits again.
_QUIET_SECONDS = 2
# Rows for the tables gather this long.
_RESULTS_SECONDS = 0.5
_LONG_AGO = float("-inf")


@dataclass
class Turns:
    """One shard's."""

    # The rows touched and stale after the last scoring. None once a record follows.
    waiting: tuple[int, int] | None = None
    has_results: bool = False
    is_settled: bool = True
    scored_at: float = _LONG_AGO
    swept_at: float = _LONG_AGO
    results_at: float = _LONG_AGO
    events_at: float = _LONG_AGO
    backlog_at: float = _LONG_AGO
    totals_asked_at: float = _LONG_AGO

    def applied(self, record: Record, in_backlog: bool, now: float) -> None:
        self.waiting, self.has_results = None, True
        if record.events:
            self.events_at, self.is_settled = now, False
        if record.events or record.tick:
            self.backlog_at = now if in_backlog else _LONG_AGO
        if record.chain is not None:
            self.totals_asked_at = _LONG_AGO

    def scored(self, waiting: tuple[int, int], now: float, with_stale: bool = False) -> None:
        self.waiting, self.scored_at, self.has_results = waiting, now, True
        self.swept_at = now if with_stale else self.swept_at

    @property
    def is_touched(self) -> bool:
        return self.waiting is None or self.waiting[0] > 0

    @property
    def unfinished(self) -> int:
        """Rows to score, and at least 1 while anything is yet to be published."""
        return max(sum(self.waiting or (1,)), self.has_results)

    def _load(self, load: Load, now: float) -> Load:
        return Load.BACKLOG if now - self.backlog_at < _BACKLOG_MEMORY_SECONDS else load

    def touched_are_due(self, load: Load, now: float) -> bool:
        load = self._load(load, now)
        left_over = self.waiting is not None and load is Load.LIVE
        return self.is_touched and (left_over or now - self.scored_at >= load.value)

    def touched_rows(self, load: Load, now: float) -> int:
        return _TOUCHED_IN_BACKLOG if self._load(load, now) is Load.BACKLOG else _TOUCHED

    def stale_rows(self, load: Load, now: float) -> int:
        """How many may be scored now."""
        if self._load(load, now) is Load.BACKLOG or now - self.totals_asked_at < _POOL_SECONDS:
            return 0
        if self.is_touched:
            return _STALE_BESIDE * (now - self.swept_at >= _BESIDE_SECONDS)
        if load is not Load.LIVE or not (self.waiting and self.waiting[1]):
            return 0
        return _STALE_ALONE if self.is_quiet(now) else _STALE_BETWEEN

    def is_quiet(self, now: float) -> bool:
        return now - self.events_at > _QUIET_SECONDS

    def settling_is_due(self, now: float) -> bool:
        return not (self.is_settled or self.is_touched) and self.is_quiet(now)

    def may_project(self, load: Load, now: float) -> bool:
        return self._load(load, now) is not Load.BACKLOG

    def results_are_due(self, load: Load, now: float) -> bool:
        pause = max(_RESULTS_SECONDS, self._load(load, now).value)
        return self.has_results and now - self.results_at >= pause
