from dataclasses import replace
from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

from shelfcast.models.core.demand.observation import observe
from shelfcast.models.core.forecasting.bundle import Bundle
from shelfcast.models.core.forecasting.features import Features, known_features
from shelfcast.models.core.forecasting.forecaster import Forecaster, id_numbers
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.evaluation.stops import day_number, replay_to_stops
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import History

torch = pytest.importorskip("torch", reason="needs the train extra")

from shelfcast.models.offline.training import starter  # noqa: E402
from shelfcast.models.offline.training.examples import collect  # noqa: E402
from shelfcast.models.offline.training.export import new_model, to_bundle  # noqa: E402
from shelfcast.models.offline.training.fitting import Recipe, fit  # noqa: E402
from shelfcast.models.offline.training.groups import GROUPS  # noqa: E402
from shelfcast.models.offline.training.regrouping import regrouped  # noqa: E402
from shelfcast.models.offline.training.synthetic_shops import synthetic_shops  # noqa: E402
from shelfcast.models.offline.training.train import small_matrices, train  # noqa: E402

SPEC = ChainSpec(stores=2, items=15, days=20, seed=504)
END = SPEC.start + timedelta(days=SPEC.days)


@cache
def chain():
    return simulate_chain(SPEC).history()


@cache
def examples():
    return collect(chain(), END)


def test_onnx_gives_what_pytorch_gives_for_known_and_unknown_ids():
    known = examples().take(examples().store_key == examples().store_key[0])
    model = new_model(known, set(GROUPS) - {"past_uplift"}, Bundle.read())
    with small_matrices():
        fit(model, known, Recipe(steps=15, rate=0.01))
    shard = Shard()
    ((_, rows),) = replay_to_stops(shard, chain(), [(day_number(END) - 2, 14)])
    seen = observe(shard.world, rows)
    recall = shard.scoring.ensemble.memory.recall(rows)
    features = Features(seen, recall=recall)
    ids = [id_numbers(model.item_keys, seen.item_key), id_numbers(model.store_keys, seen.store_key)]
    assert set(ids[1]) == {0, 1}
    with torch.no_grad():
        expected = model.prepared()(*map(torch.from_numpy, (features.matrix, *ids)))
    served = Forecaster(to_bundle(model, {}, {})).predict(seen, recall)
    for ours, theirs in ((served.quantiles, expected.quantiles), (served.daily, expected.daily[2])):
        np.testing.assert_allclose(ours, (theirs.numpy() * features.level).T, rtol=1e-3, atol=1e-5)


def test_examples_are_labelled_with_what_then_sold():
    found = examples()
    first = found.take((found.day == day_number(SPEC.start) + 10) & (found.exposure[:, 0] > 0.99))
    first = first.take(np.unique(first.item_key ^ first.store_key >> 1, return_index=True)[1])
    tomorrow = chain().sales.filter(date=SPEC.start + timedelta(days=11))
    assert len(first) == 30
    assert np.sort(first.sold[:, 1] * first.level) == pytest.approx(
        tomorrow["units"].sort(), abs=0.01
    )
    assert not first.exposure[:, 10:].any()


def test_training_reads_nothing_from_its_last_day_on():
    until = END - timedelta(days=10)
    later = pl.when(pl.col("ts").dt.date() >= until).then(5).otherwise(1)
    changed = replace(chain(), lines=chain().lines.with_columns(pl.col("quantity") * later))
    assert train(changed, until, steps=8).name == train(chain(), until, steps=8).name


def test_weather_is_kept_where_it_drives_sales_and_the_model_gains():
    rng, days, items = np.random.default_rng(1), 70, 120
    dates = pl.date_range(SPEC.start, SPEC.start + timedelta(days=days - 1), eager=True)
    warmth = rng.normal(0, 5, days)
    item, day = np.indices((items, days)).reshape(2, -1)
    sales = {"date": dates.gather(day), "store_id": "s", "item_id": item.astype(str)}
    history = History(
        sales=pl.DataFrame(sales | {"units": rng.poisson(30 * np.exp(0.05 * warmth[day]))}),
        weather=pl.DataFrame({"date": dates, "store_id": "s", "temperature": 20 + warmth}),
    )
    manifest = train(history, steps=80).manifest
    assert manifest.groups["weather"]
    assert not manifest.groups["week_of_year"]
    assert (
        manifest.metrics["validation_p80_loss"] < manifest.metrics["validation_p80_loss_at_start"]
    )


def test_days_that_the_starting_bundle_has_learnt_from_do_not_decide_how_far_it_moves():
    earlier = train(chain(), steps=8)
    assert earlier.manifest.training["trust"] == 0.5
    assert train(chain(), start=earlier, steps=8).manifest.training["trust"] == 0.75


def test_too_short_or_empty_a_history_is_refused():
    with pytest.raises(ShelfcastError, match="at least 7 days"):
        train(chain(), SPEC.start + timedelta(days=3))
    with pytest.raises(ShelfcastError, match="no sales"):
        train(History(sales=chain().sales.with_columns(units=0.0)))


def test_a_chain_is_regrouped_into_chains_that_share_no_item_and_count_whole_pieces():
    history = simulate_chain(ChainSpec(stores=90, items=3, days=3, seed=1)).history()
    parts = regrouped(history, 10, seed=0)
    stores = parts.sales.group_by("item_id").agg(pl.col("store_id").n_unique())["store_id"]
    assert (stores.min(), stores.max()) == (1, 16)
    assert set(parts.items["item_id"]) == set(parts.sales["item_id"])
    timed = pl.col("store_id").is_in(parts.lines["store_id"].unique().to_list())
    assert parts.lines["quantity"].sum() == 10 * history.sales.filter(timed)["units"].sum()
    thinned, whole = (each.sales.filter(~timed)["units"].sum() for each in (parts, history))
    assert whole < thinned < 8 * whole


def test_the_starters_recipe_runs():
    history = synthetic_shops(shops=20, days=24, seed=1)
    made_up = starter.weighted(collect(history, history.last_day), 0.5)
    bundle = starter.train_starter(made_up, examples(), steps=5)
    assert bundle.manifest.features == Bundle.read().manifest.features
    assert "day.temperature" in known_features().keys() - bundle.manifest.features.keys()
    assert all(np.isfinite(values).all() for values in bundle.weights().values())
