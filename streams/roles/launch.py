"""What `shelfcast run` does before the roles start, so that a bad setup fails once and plainly."""

import os
import sys
from pathlib import Path

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka.clients import plain_errors
from shelfcast.streams.kafka.topics import prepare_cluster
from shelfcast.streams.roles.memory import keep_freed_memory
from shelfcast.streams.roles.process import run_role
from shelfcast.streams.roles.supervisor import supervise
from shelfcast.streams.settings import Settings
from shelfcast.streams.startup import prepare_process
from shelfcast.streams.warehouse.settings import WarehouseSettings


@plain_errors()
def launch(roles: list[str], model: Path | None, shadow: bool, child: bool) -> None:
    # The service scales by processes. Within one, polars' threads cost more than they save.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    # Arrow's own allocator gives each batch's memory back, which `keep_freed_memory` prevents.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if roles == ["updater"]:
        # Huge pages make it no faster, and a little larger.
        os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    if len(roles) == 1:
        keep_freed_memory(roles[0])
        prepare_process(makes_arrow_arrays=True)
    settings = Settings.load(model=model, shadow=shadow or None)
    if shadow and "ingest" not in roles:
        raise ShelfcastError(
            "--shadow takes effect in the ingest role, which is not among these. "
            "Give it to every `shelfcast run` that includes ingest."
        )
    if "sink" in roles:
        warehouse = WarehouseSettings()
        if warehouse.url is None:
            raise ShelfcastError(
                "The sink needs SHELFCAST_CLICKHOUSE_URL, such as http://localhost:8123/shelfcast "
                "or chdb://DIR. To go without ClickHouse: `shelfcast run ingest updater pool`."
            )
        warehouse.location()
    if settings.model is not None and not child:
        from shelfcast.streams.kafka.models import activate_at_start

        activate_at_start(settings, settings.model)
    if len(roles) == 1:
        run_role(roles[0], settings, supervised=child)
    prepare_cluster(settings)
    sys.exit(supervise(roles, settings))
