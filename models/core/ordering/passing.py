"""A table whose entries last a few days."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.state.names import Keyed


class Passing(Keyed):
    """Removing entries moves all the others, which is too slow for each store's midnight. So they
    are blanked, which must mean the same as no entry, and all removed at once later."""

    def blank(self, entries: Array) -> None:
        for name, column in self.declared.items():
            if name != "key":
                self[name][entries] = column.fill

    def remove_blanks(self) -> None:
        used = np.zeros(self.size, bool)
        for name, column in self.declared.items():
            if name != "key":
                used |= self[name] != column.fill
        if not used.all():
            self.keep(used)
