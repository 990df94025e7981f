import pytest

from shelfcast.models.core.shard.trial_run import try_out
from shelfcast.schemas.errors import ShelfcastError
from tests.support.bundles import scaled_starter


def test_a_bundle_with_other_levels_or_no_finite_forecast_is_refused():
    try_out(scaled_starter(1.1))
    for unfit in (scaled_starter(1, levels=[0.5]), scaled_starter(float("nan"))):
        with pytest.raises(ShelfcastError, match="shelfcast train"):
            try_out(unfit)
