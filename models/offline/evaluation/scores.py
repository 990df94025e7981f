"""Measures of a backtest's windows, as polars aggregations."""

import polars as pl

_ACTUAL = pl.col("actual")
TIME = pl.col("as_of").dt.strftime("%H:%M").alias("time")


def quantile_loss(column: str = "p80", level: float = 0.8) -> pl.Expr:
    """Twice the pinball loss, per unit sold."""
    error = _ACTUAL - pl.col(column)
    return 2 * pl.max_horizontal(level * error, (level - 1) * error).sum() / _ACTUAL.sum()


def coverage(column: str = "p80") -> pl.Expr:
    return (pl.col(column) >= _ACTUAL).mean()


def summary(windows: pl.DataFrame, *by: str | pl.Expr) -> pl.DataFrame:
    """Per group of the windows with a known outcome. `over` and `under` are the median's errors
    per unit sold, and `accuracy` is what they leave of 1."""
    error = pl.col("p50") - _ACTUAL
    over, under = (side.clip(0).sum() / _ACTUAL.sum() for side in (error, -error))
    groups = windows.drop_nulls("actual").group_by(*by)
    table = groups.agg(
        windows=pl.len(),
        units=_ACTUAL.sum(),
        p80_loss=quantile_loss(),
        p80_coverage=coverage(),
        accuracy=1 - over - under,
        over=over,
        under=under,
    )
    return table.filter(pl.col("units") > 0).sort(table.columns[: len(by)])


def beside_outside(windows: pl.DataFrame) -> pl.DataFrame:
    """The absolute error of three means, per unit sold, where the retailer's own forecast covers
    the window. Empty if it covers none."""
    if "outside_mean" not in windows.columns:
        return pl.DataFrame()
    means = {"yours": "outside_mean", "ours_without_it": "mean_no_outside", "together": "mean"}
    errors = {n: (pl.col(mean) - _ACTUAL).abs().sum() / _ACTUAL.sum() for n, mean in means.items()}
    groups = windows.drop_nulls(["actual", "outside_mean"]).group_by(TIME, "days")
    table = groups.agg(windows=pl.len(), **errors)
    return table.filter(pl.col("yours").is_finite()).sort("time", "days")
