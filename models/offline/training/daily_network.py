"""Small networks on the trees' inputs. They err otherwise than trees do, and are served with them.

They learn each day's mean and the spread of whole windows from the quantile loss. A history holds
few promotions and holidays, so one fit owes much to its seed: several members are fitted side by
side, each on its own batches, and averaged. Tensors are [members, inputs, days, rows].
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.tree_inputs import RISING, TREE_DAYS, TreeInputs
from shelfcast.models.offline.training.fitting import Recipe, batches, stepping
from shelfcast.models.offline.training.midnights import Midnights
from shelfcast.models.offline.training.network import Dense, positive

_MEMBERS, _WIDTH, _BATCH, _MOST_STEPS, _PASSES = 4, 128, 256, 1_400, 10
_RATE, _NOISE, _OF_POISSON = 4e-3, 0.16, 0.15
# A short history is soon memorised, so its weights decay faster: by this over its days, in bounds.
_DECAY_DAYS, _DECAYS = 120, (0.4, 2.5)
_LEAST_SEEN, _MOST_TIMES_USUAL = 0.7, 40
_LEVELS = torch.tensor([0.2, 0.5, 0.8, 0.8, 0.95])[:, None, None, None]
_SCORES = torch.special.ndtri(_LEVELS)
_LEADS = torch.arange(1.0, TREE_DAYS + 1)[:, None]
# An input is read in logs, unless it is named here. These become bumps: centre and half-width.
_BUMPS: dict[str, list[tuple[int, int]]] = {
    "weekday": [(day, 1) for day in range(7)],
    "to_holiday": [*((day, 1) for day in range(-3, 4)), (1, 6)],
    "day_of_month": [(1, 3), (4, 4), (8, 4), (13, 4), (17, 5), (24, 7)],
    "day_of_year": [(day, 52) for day in range(0, 365, 52)],
    "promotion_day": [(1, 1), (2, 1), (-1, 1), (-1, 5), (-1, 30), (7, 7), (30, 24)],
    **{name: [(0, 1), (0, 5)] for name in ("lead", "to_month_end", "to_day_off", "from_day_off")},
}
_AS_THEY_ARE = (
    *("item_day", "item_week", "store_day", "store_week", "usual_cut", "last_cut", "holiday"),
    *("shut_before", "shut_after", "rivals", "weekly", "promotion_share", "zeros_7", "zeros_28"),
    *("cut_2", "cut_3", "deepest_cut", "cut_week_ago", "promoted_week_ago", "promoted"),
    *("last_on_ad", "last_displayed", "week_cut", "week_promoted", "week_on_ad", "week_displayed"),
    *("seen_28", "open_days"),
)
# Each is a guess at a day's sales that no planned price moves.
_PACES = (
    *("lag_1", "lag_2", "mean_3", "mean_7", "mean_14", "mean_28", "mean_56", "plain_7", "plain_56"),
    *("alike", "alike_lately", "alike_long", "alike_weekday", "week_ago", "same_weekday"),
    *("mean_plain", "mean_promoted", "mean_first", "level", "long_baseline", "run_pace"),
    *("chain_pace_1", "chain_pace_3", "chain_pace_7", "chain_pace_week_ago"),
)
_RATIOS = ("seasonal", "offer", "display")


class _Reader(nn.Module):
    """Some inputs, each brought to about -1..1."""

    def __init__(self, names: Sequence[str], among: Sequence[str]) -> None:
        super().__init__()
        bumps = [(name, *bump) for name in names for bump in _BUMPS.get(name, ())]
        plain = [name for name in names if name in _AS_THEY_ARE]
        logged = [name for name in names if name not in _BUMPS and name not in plain]
        self.places = [_places(each, among) for each in (logged, plain, [b[0] for b in bumps])]
        self.centres, self.widths = (
            torch.tensor([float(bump[part]) for bump in bumps])[:, None, None] for part in (1, 2)
        )
        self.width = sum(map(len, self.places))
        self.mean, self.scale = torch.zeros(()), torch.ones(())

    def forward(self, inputs: Tensor) -> Tensor:
        logged, plain, bumped = (inputs.index_select(1, places) for places in self.places)
        # A ratio that is unknown is negative.
        read = [(logged.abs() + 0.15).log() * (logged >= 0), plain.clamp(-1, 1)]
        if len(self.centres):
            read.append((1 - (bumped - self.centres).abs() / self.widths).relu())
        return (torch.cat(read, 1) - self.mean) * self.scale

    def adapt(self, inputs: Tensor) -> None:
        """An input that never varied has taught nothing, so it stays silent when it does."""
        spread, self.mean = torch.std_mean(self(inputs), (2, 3), keepdim=True)
        self.scale = (spread > 1e-4) / (spread + 0.15)


def _places(names: Sequence[str], among: Sequence[str]) -> Tensor:
    return torch.tensor([among.index(name) for name in names], dtype=torch.int64)


def _stacked(inputs: TreeInputs, names: Sequence[list[str]], *more: list[Array]) -> list[Tensor]:
    columns = [[np.atleast_2d(inputs.named[name]) for name in part] for part in names]
    return [torch.from_numpy(np.array(each, np.float32)) for each in (*columns, *more)]


class _Dense(nn.Module):
    """A layer of each member: [members, inputs, lines] to [members, outputs, lines]."""

    def __init__(self, inputs: int, outputs: int, start_small: bool = False) -> None:
        super().__init__()
        layers = [Dense(inputs, outputs, start_small) for _ in range(_MEMBERS)]
        self.weight = nn.Parameter(torch.stack([each.weight.data for each in layers]))
        self.bias = nn.Parameter(torch.stack([each.bias.data[:, None] for each in layers]))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight @ x + self.bias


def _through(layers: nn.Module, values: Tensor, days: int) -> Tensor:
    found: Tensor = layers(values.flatten(2))
    return found.reshape(_MEMBERS, found.shape[1], days, -1)


class DailyNetwork(nn.Module):
    """A day's mean is a weighted mean of past paces, times a correction, times the offer's lift.

    A rising input only ever meets a positive weight, and the spread does not see it.
    """

    def __init__(self, of_row: list[str], of_day: list[str]) -> None:
        super().__init__()
        self.names = of_row, of_day
        self.row_reader = _Reader(of_row, of_row)
        self.day_reader = _Reader([name for name in of_day if name not in RISING], of_day)
        self.ratios = _places(_RATIOS, of_day)
        self.levers = _places([name for name in RISING if name not in _RATIOS], of_day)
        self.paces = [_places([n for n in _PACES if n in part], part) for part in self.names]
        rows, days = self.row_reader.width, self.day_reader.width
        self.outputs = [2, len(self.ratios) + 2 * len(self.levers), len(_PACES)]
        self.of_row = nn.Sequential(_Dense(rows, _WIDTH), nn.ReLU(), _Dense(_WIDTH, _WIDTH))
        self.of_day = _Dense(days, _WIDTH)
        self.head = nn.Sequential(
            nn.ReLU(), _Dense(_WIDTH, 48), nn.ReLU(), _Dense(48, sum(self.outputs), True)
        )
        # A straight path to the mean and the spread.
        self.from_row, self.from_day = _Dense(rows, 2, True), _Dense(days, 2, True)

    def forward(self, of_row: Tensor, of_day: Tensor, noise: float = 0) -> Tensor:
        """[members, 2, days, rows]: logs of each day's mean in usual days, and of the spread of
        the sum up to that day. Inputs have a first axis of one place, or one for each member."""
        row, day = self.row_reader(of_row), self.day_reader(of_day)
        if noise:
            row, day = (each + noise * torch.randn_like(each[:, :, :1]) for each in (row, day))
        hidden = _through(self.of_row, row, 1) + _through(self.of_day, day, TREE_DAYS)
        logs, responses, trust = torch.split(
            _through(self.head, hidden, TREE_DAYS), self.outputs, 1
        )
        straight = _through(self.from_row, row, 1) + _through(self.from_day, day, TREE_DAYS)
        correction, spread = (logs + 0.3 * straight).unbind(1)

        past = of_row.index_select(1, self.paces[0]).expand(-1, -1, TREE_DAYS, -1)
        paces = torch.cat([past, of_day.index_select(1, self.paces[1])], 1)
        weights = trust.clamp(-15, 15).exp() * (paces >= 0)
        pace = ((weights * paces).sum(1) + 1e-3) / (weights.sum(1) + 1e-3)

        ratios, levers = (of_day.index_select(1, each) for each in (self.ratios, self.levers))
        rising = torch.cat([(ratios.relu() + 0.1).log(), levers, 3 * levers.clamp(-0.1, 0.1)], 1)
        mean = (pace + 0.02).log() + correction + (positive(responses - 2.5) * rising).sum(1)
        return torch.stack([mean.clamp(-6, 6), (spread - 1).clamp(-5, 1)], 1)

    def of_lines(self, lines: Tensor, names: Sequence[str]) -> Tensor:
        """[2, days, rows]: the members' mean, from the lines that `Forest` makes of these names."""
        inputs = lines.T.reshape(1, len(names), TREE_DAYS, -1)
        of_row, of_day = (inputs.index_select(1, _places(part, names)) for part in self.names)
        logs: Tensor = self(of_row[:, :, :1], of_day).mean(0)
        return logs

    @torch.no_grad()
    def predict(self, inputs: TreeInputs) -> tuple[Array, Array]:
        """As `Forest.predict`."""
        parts = (torch.split(each[None], _BATCH, -1) for each in _stacked(inputs, self.names))
        logs = torch.cat([self(*part).mean(0) for part in zip(*parts, strict=True)], -1)
        mean, spread = logs.exp().numpy()
        return mean * inputs.usual, spread


def fit_daily_network(
    midnights: Midnights, names: Sequence[str], days: int, seed: int
) -> DailyNetwork:
    torch.manual_seed(seed)
    inputs, weight, sold = midnights.inputs, midnights.weight, midnights.sold
    parts = [[name for name in names if inputs.named[name].ndim == ndim] for ndim in (1, 2)]
    network = DailyNetwork(*parts)
    amounts = [np.minimum(sold / inputs.scale, _MOST_TIMES_USUAL), inputs.usual / inputs.scale]
    amounts += [midnights.exposure, midnights.brief.is_open[:TREE_DAYS]]
    # Rows first, so that a batch is read in whole lines.
    tables = [each.permute(2, 0, 1).contiguous() for each in _stacked(inputs, parts, amounts)]

    def taken(rows: Array) -> list[Tensor]:
        """`rows` is [members, rows]."""
        return [table[rows].permute(0, 2, 3, 1).contiguous() for table in tables]

    def loss_on(batch: Array) -> Tensor:
        of_row, of_day, came = taken(batch)
        return _loss(*network(of_row, of_day, _NOISE).unbind(1), *came.unbind(1))

    steps = round(min(_MOST_STEPS, _PASSES * len(weight) / _BATCH))
    recipe = Recipe(steps, _RATE, float(np.clip(_DECAY_DAYS / days, *_DECAYS)), seed=seed)
    drawn = batches(weight, recipe, (_MEMBERS, _BATCH))
    sample = taken(drawn[:40].reshape(1, -1))
    network.row_reader.adapt(sample[0])
    network.day_reader.adapt(sample[1])
    list(stepping(network, recipe, map(loss_on, drawn), 0, largest_gradient=_MEMBERS**0.5))
    return network


def _loss(
    mean: Tensor, spread: Tensor, sold: Tensor, usual: Tensor, exposure: Tensor, is_open: Tensor
) -> Tensor:
    """Pinball loss on the quantiles that a `Voice` gives, and Poisson loss on each day. Each
    member answers for itself."""
    expected, third = mean.exp() * usual * exposure, (spread.exp() / 3).clamp(max=0.75)
    error = sold.cumsum(1) - (1 + (_SCORES - third) * third).relu() ** 3 * expected.cumsum(1)
    usable = (exposure.cumsum(1) > _LEAST_SEEN * is_open.cumsum(1)) & (exposure > 0)
    pinball = (error * _LEVELS + (-error).relu()).mean(0) * usable / _LEADS**1.4
    poisson = (expected - sold * (expected + 1e-5).log()) / _LEADS**0.7
    loss: Tensor = (pinball + _OF_POISSON * poisson).sum() / _BATCH
    return loss
