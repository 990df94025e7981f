"""Every stored format's version. A release opens each earlier one, and refuses a later one."""

from dataclasses import dataclass

from shelfcast.schemas.errors import ShelfcastError


class NewerReleaseError(ShelfcastError):
    def __init__(self, finding: str) -> None:
        super().__init__(f"{finding}, so a newer release wrote it. Upgrade Shelfcast.")


@dataclass(frozen=True)
class Format:
    title: str
    version: int

    def check(self, found: int) -> int:
        """Returns `found`, the version that something stored says it has."""
        if found > self.version:
            raise NewerReleaseError(
                f"{self.title} has format {found}, and this release reads up to {self.version}"
            )
        return found


LOG_RECORD = Format("The store log", 1)
STATE = Format("The saved state", 5)
CHUNKS = Format("The checkpoint's list of chunks", 1)
CHECKPOINT = Format("The checkpoint", 1)
PACER = Format("The ingest's saved clock", 2)
ACTIVATIONS = Format("The list of models", 1)
TABLE_ROWS = Format("The tables topic", 1)
REPLAY_FOLDER = Format("The replay folder", 1)
BUNDLE = Format("The model bundle", 3)
