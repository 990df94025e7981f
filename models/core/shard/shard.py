"""One shard of stores. `apply` changes its state; scoring only reads it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import MINUTE, NEVER, STEP
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.log.record import Record, Tick
from shelfcast.models.core.ordering.drafted import Drafted
from shelfcast.models.core.shard.describing import describe
from shelfcast.models.core.shard.drafts import STALE, TOUCHED
from shelfcast.models.core.shard.intake import Intake
from shelfcast.models.core.shard.outbox import LAST_STEP, STEPS_PER_OFFSET, Outbox, conform
from shelfcast.models.core.shard.scoring import CHUNK_ROWS
from shelfcast.models.core.shard.state import State
from shelfcast.models.core.shard.ticks import TickHandler
from shelfcast.models.core.state.stored import export_tables
from shelfcast.schemas.columnar import columns_of
from shelfcast.schemas.outputs import Recommendation

# A live shard reports on its stores this often even at night, so that a stop can be seen.
_PULSE = 5 * MINUTE


class Shard:
    """It touches no socket and no clock, and never raises on data: refusals are dead letters.

    `forecaster` serves until a record names a model, which `load_model` then supplies. With no
    model the shard only keeps the ledger. `learn_online` turns river's corrections off, and
    `outputs` everything in `drain` but the dead letters.
    """

    def __init__(
        self,
        forecaster: Forecaster | None = None,
        *,
        load_model: Callable[[str], Forecaster] | None = None,
        learn_online: bool = True,
        outputs: bool = True,
    ) -> None:
        self.world, self._load_model = World(), load_model
        self._outbox = Outbox(self.world, outputs)
        self.state = state = State(self.world, self._outbox, learn_online)
        self.orders, self.scoring = state.orders, state.scoring
        self._header, self._drafts = state.header, state.drafts
        self._drafted, self._settled_in = Drafted(self.orders.groups, self._drafts), NEVER
        self.scoring.forecaster = forecaster
        self._intake = Intake(state, self._outbox)
        self._ticks = TickHandler(state, self._intake, self._outbox)

    @property
    def offset(self) -> int:
        """Of the last record applied; -1 before the first."""
        return int(self._header.offset[0])

    @property
    def clock(self) -> int:
        """The latest `as_of` of any store; NEVER before the first."""
        return int(self.world.stores.as_of.max(initial=NEVER))

    @property
    def is_behind(self) -> bool:
        """Whether some stores have yet to reach the last tick."""
        return self.state.slices.tick is not None

    def apply(
        self,
        record: Record,
        offset: int | None = None,
        in_slices: bool = False,
        coming: Sequence[Record] = (),
    ) -> None:
        """`offset` is the record's place in the log; by default, the next one.

        With `in_slices`, a tick may leave stores behind. Each empty record then moves some more
        of them, and other records are applied meanwhile. `coming` are the pacer's later records of
        the same batch, which saves time. They must then all be applied before an `export`.
        """
        self._header.offset[0] = self.offset + 1 if offset is None else offset
        self._outbox.version = self.offset * STEPS_PER_OFFSET
        if record.model:
            self._use_model(record.model)
        if record.chain is not None:
            items = self.world.evidence.receive(record.chain, self.clock)
            self._drafts.mark_moved(self.world, self.world.rows.of_items(items))
        tick = record.tick
        if not tick and record.events and self.world.progress.last_tick[0] == NEVER:
            first = min(record.events.tables.values(), key=lambda frame: frame["seq"][0])
            tick = Tick(first["occurred_at"][0])
        if tick:
            last = self.world.progress.last_tick[0]
            if tick.wall and not tick.simulated and tick.at // _PULSE > last // _PULSE:
                self._outbox.health_changed()
            self._ticks.advance(tick, in_slices)
        elif not (record.events or record.model) and record.chain is None:
            self._ticks.carry_on()
        self._outbox.version = self.offset * STEPS_PER_OFFSET + LAST_STEP
        if record.events:
            self._intake.apply(record.events, coming)

    def seal(self, until: int, local: bool = False) -> None:
        """Refuse sales and stock movements before `until`, which history has already supplied.

        With `local`, it is a time on each store's own wall clock.
        """
        self.world.progress.sealed_locally[0] = local
        self.world.progress.sealed_until[0] = until

    def skip_finals_through(self, at: int, of_stores: Callable[[pl.Series], pl.Series]) -> None:
        """Issue no final order that froze by `at`: the state that this one replaces did.
        `of_stores` gives the ids of stores an earlier instant where that state fell behind."""
        stores = self.world.stores
        self.world.progress.finals_through[0] = at
        stores.clocks.finals_through[:] = of_stores(stores.ids_of(np.arange(len(stores))))

    def drain(self) -> dict[str, pl.DataFrame]:
        """The outputs of `apply` since the last call, by table. Its recommendations are finals."""
        return self._outbox.take()

    def project(self) -> None:
        """Add every store's projection to the next `drain`."""
        self.state.projector.project_all()

    def project_slice(self) -> bool:
        """The same for a few rows of a live feed, each once a day. False if none are due."""
        return self.state.projector.project_slice()

    def take_evidence(self) -> pl.DataFrame:
        """For the pool. Empty unless an hour has closed since the last call."""
        return self.world.evidence.take_unsent()

    def forecast(self, rows: Array) -> Forecast:
        return self.scoring.forecast(rows)

    def waiting(self) -> tuple[int, int]:
        """How many rows an event has touched, and how many only time or the chain has aged."""
        need = self._drafts.need
        return int(np.count_nonzero(need == TOUCHED)), int(np.count_nonzero(need == STALE))

    def recommend(
        self, most_touched: int | None = None, most_stale: int | None = None
    ) -> pl.DataFrame:
        """Drafts for every touched row, and for stale rows whose draft changed materially.

        Their daily forecasts wait for the next `drain`. With no limits, all drafts end up settled.
        """
        world, drafts, drafted = self.world, self._drafts, self._drafted
        if most_touched is None or self.clock // STEP != self._settled_in:
            self.settle()
        taken = drafts.next_rows(drafted, most_touched, most_stale)
        # A barcode that became an alias needs one last draft to withdraw its order.
        wanted = taken[world.is_ordered(taken) | (drafts.cases[taken] > 0)]
        frames = []
        for rows in self.orders.groups.chunks(wanted, CHUNK_ROWS):
            forecast = self.forecast(rows)
            orders = self.orders.decide(rows, forecast, drafted.proposed(rows), drafted)
            if self._outbox.enabled:
                self._outbox.add(
                    "forecasts", self.state.daily_forecasts.publish(world, rows, forecast)
                )
            news = drafts.publish(rows, world.today_of(rows), orders)
            if news.any():
                described = describe(world, rows, forecast, orders, self.scoring.model_name)
                described = described if news.all() else described.filter(news)
                frames.append(conform("recommendations", described, self._outbox.version))
        drafts.scored(world, taken)
        drafts.mark_stale(drafted.take_urgent())
        return pl.concat(frames) if frames else pl.DataFrame(schema=columns_of(Recommendation))

    def settle(self) -> None:
        """Have suppliers' orders fitted to their limits again where drafts have moved since, as
        stale work. `recommend` does it each quarter of an hour; call it when events pause."""
        self._settled_in = self.clock // STEP
        self._drafts.mark_stale(self._drafted.take_unsettled())

    def republish(self) -> None:
        """Publish each row when it is next scored, since what went out last is not known."""
        self._drafts.day[:] = self.state.daily_forecasts.day[:] = -1

    def redraft(self) -> None:
        """Score every row afresh, as if no draft had gone before."""
        self._drafts.cases[:] = self.state.daily_forecasts.day[:] = -1
        self._drafts.touch(slice(None))

    def export(self) -> dict[str, Array]:
        """Views of all state: copy or write them before the next `apply` or `recommend`."""
        return export_tables(self.state.tables)

    def restore(self, arrays: Mapping[str, Array]) -> None:
        """Adopt writable arrays from this or an earlier release's `export`, on a new shard."""
        self.state.restore(arrays)
        self._outbox.version = self.offset * STEPS_PER_OFFSET + LAST_STEP
        if (name := self._header.model[0].decode()) and self._load_model:
            self.scoring.forecaster = self._load_model(name)

    def _use_model(self, name: str) -> None:
        self._header.model[0] = name.encode()
        if name != self.scoring.model_name and self._load_model:
            self.scoring.forecaster = self._load_model(name)
            self.republish()
            self._drafts.mark_stale(slice(None))
