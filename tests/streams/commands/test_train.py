from datetime import timedelta

import polars as pl
import pytest
from typer.testing import CliRunner

from shelfcast.models.core.forecasting.bundle import Bundle
from shelfcast.models.offline.history.folder import write_history
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams import training
from shelfcast.streams.cli import build_app

SPEC = ChainSpec(stores=2, items=6, days=16, seed=505)
FIRST = SPEC.start + timedelta(days=12)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("history")
    write_history(simulate_chain(SPEC).history(), path)
    return path


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)


def test_a_backtest_without_a_model_trains_the_one_that_train_writes(folder, tmp_path):
    pytest.importorskip("torch")
    assert run("train", folder, "--out", "m", "--until", FIRST).exit_code == 0
    assert Bundle.read("m").manifest.training["until"] == str(FIRST)
    run("backtest", folder, "--from", FIRST, "--model", "m", "--forecasts", "given.parquet")
    result = run("backtest", folder, "--from", FIRST, "--forecasts", "own.parquet")
    assert "p80 loss" in result.stdout
    assert "Warning" not in result.stderr
    given, own = (pl.read_parquet(f"{name}.parquet") for name in ("given", "own"))
    assert given.height == 12 * 4 * 2 * 2
    assert given.equals(own)
    assert Bundle.read("m").name in (tmp_path / "backtest.html").read_text()
    earlier = run("backtest", folder, "--from", FIRST - timedelta(days=1), "--model", "m")
    assert "flatter" in earlier.stderr


def test_a_run_is_logged_to_mlflow(folder, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    mlflow = pytest.importorskip("mlflow")
    run("train", folder, "--out", "m", "--mlflow", "shelves")
    (logged,) = mlflow.search_runs(experiment_names=["shelves"], output_format="list")
    assert logged.info.run_name == Bundle.read("m").name
    assert logged.data.params["started_from"] == Bundle.read().name
    assert len(mlflow.MlflowClient().list_artifacts(logged.info.run_id, "bundle")) == 3


def test_without_the_train_extra_only_a_given_model_can_be_tested(folder, monkeypatch):
    monkeypatch.setattr(training, "find_spec", lambda name: None)
    with pytest.raises(ShelfcastError, match="--model starter"):
        run("backtest", folder, "--from", FIRST)
    result = run("backtest", folder, "--from", FIRST, "--model", "starter", "--at", "09:30")
    assert "09:30" in result.stdout


def test_bad_arguments_are_named(folder):
    assert "00:00,14:00" in run("backtest", folder, "--from", FIRST, "--at", "noon").stderr
    with pytest.raises(ShelfcastError, match="1 to 15 days"):
        run("backtest", folder, "--from", FIRST, "--days", "16")
    with pytest.raises(ShelfcastError, match="one source"):
        run("train", "--out", "m")
