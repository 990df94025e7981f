"""A small network on the trees' inputs. It errs otherwise than they do, and is served with them.

Trees learn each day's mean and then their own past errors. This learns both at once from the
quantile loss of whole windows. Tensors are [inputs, days, rows].
"""

import io
import warnings
from collections.abc import Sequence

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.forest import SPREAD_PER_ERROR
from shelfcast.models.core.forecasting.tree_inputs import RISING, TREE_DAYS, TreeInputs
from shelfcast.models.offline.training.midnights import Midnights
from shelfcast.models.offline.training.network import Dense, positive

_WIDTH, _BATCH, _MOST_STEPS, _PASSES = 96, 256, 2_000, 12
_RATE, _DECAY, _NOISE, _OF_POISSON = 4e-3, 0.1, 0.16, 0.15
_LEAST_SEEN, _MOST_TIMES_USUAL = 0.7, 40
_LEVELS = torch.tensor([0.2, 0.5, 0.8, 0.8, 0.95])[:, None, None]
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
        logged, plain, bumped = (inputs.index_select(0, places) for places in self.places)
        # A ratio that is unknown is negative.
        read = [(logged.abs() + 0.15).log() * (logged >= 0), plain.clamp(-1, 1)]
        if len(self.centres):
            read.append((1 - (bumped - self.centres).abs() / self.widths).relu())
        return (torch.cat(read) - self.mean) * self.scale

    def adapt(self, inputs: Tensor) -> None:
        read = self(inputs)
        self.mean, self.scale = read.mean((1, 2), True), 1 / (read.std((1, 2), keepdim=True) + 0.15)


def _places(names: Sequence[str], among: Sequence[str]) -> Tensor:
    return torch.tensor([among.index(name) for name in names], dtype=torch.int64)


def _stacked(inputs: TreeInputs, names: Sequence[list[str]], *more: list[Array]) -> list[Tensor]:
    columns = [[np.atleast_2d(inputs.named[name]) for name in part] for part in names]
    return [torch.from_numpy(np.array(each, np.float32)) for each in (*columns, *more)]


def _through(layers: nn.Module, values: Tensor) -> Tensor:
    found: Tensor = layers(values.flatten(1))
    return found.reshape(found.shape[0], values.shape[1], -1)


class DailyNetwork(nn.Module):
    """A rising input only ever meets a positive weight, and the spread does not see it."""

    def __init__(self, of_row: list[str], of_day: list[str]) -> None:
        super().__init__()
        self.names = of_row, of_day
        self.row_reader = _Reader(of_row, of_row)
        self.day_reader = _Reader([name for name in of_day if name not in RISING], of_day)
        self.ratios = _places(_RATIOS, of_day)
        self.levers = _places([name for name in RISING if name not in _RATIOS], of_day)
        rows, days = self.row_reader.width, self.day_reader.width
        outputs = 2 + len(self.ratios) + 2 * len(self.levers)
        self.of_row = nn.Sequential(Dense(rows, _WIDTH), nn.ReLU(), Dense(_WIDTH, _WIDTH))
        self.of_day = Dense(days, _WIDTH)
        self.head = nn.Sequential(nn.ReLU(), Dense(_WIDTH, 48), nn.ReLU(), Dense(48, outputs, True))
        # A straight path to the mean and the spread.
        self.from_row, self.from_day = Dense(rows, 2, True), Dense(days, 2, True)

    def forward(self, of_row: Tensor, of_day: Tensor, noise: float = 0) -> tuple[Tensor, Tensor]:
        """Logs of each day's mean in usual days, and of the spread of the sum up to that day."""
        row, day = self.row_reader(of_row), self.day_reader(of_day)
        if noise:
            row, day = (each + noise * torch.randn_like(each[:, :1]) for each in (row, day))
        found = _through(self.head, _through(self.of_row, row) + _through(self.of_day, day))
        logs = found[:2] + 0.3 * (_through(self.from_row, row) + _through(self.from_day, day))
        ratios, levers = (of_day.index_select(0, each) for each in (self.ratios, self.levers))
        rising = torch.cat([(ratios.relu() + 0.1).log(), levers, 3 * levers.clamp(-0.1, 0.1)])
        lift = (positive(found[2:] - 2.5) * rising).sum(0)
        return (logs[0] + lift).clamp(-6, 6), (logs[1] - 1).clamp(-5, 1)

    @torch.no_grad()
    def predict(self, inputs: TreeInputs) -> tuple[Array, Array]:
        """As `Forest.predict`."""
        mean, spread = (logs.exp().numpy() for logs in self(*_stacked(inputs, self.names)))
        return mean * inputs.usual, spread

    def to_onnx(self, names: Sequence[str]) -> onnx.GraphProto:
        """From `inputs` as the trees take them, to `network_mean` and `network_error`."""
        packed, outputs = io.BytesIO(), ["network_mean", "network_error"]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                _ByLine(self, names),
                (torch.zeros(3, len(names)),),
                packed,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=18,
                input_names=["inputs"],
                output_names=outputs,
                dynamic_axes={name: {0: "lines"} for name in ("inputs", *outputs)},
            )
        return onnx.load_from_string(packed.getvalue()).graph


class _ByLine(nn.Module):
    def __init__(self, network: DailyNetwork, names: Sequence[str]) -> None:
        super().__init__()
        self.network, self.places = network, [_places(part, names) for part in network.names]

    def forward(self, lines: Tensor) -> tuple[Tensor, Tensor]:
        inputs = lines.T[:, None]
        mean, spread = self.network(*(inputs.index_select(0, each) for each in self.places))
        return mean.reshape(-1, 1), spread.reshape(-1, 1) - float(np.log(SPREAD_PER_ERROR))


def fit_daily_network(
    midnights: Midnights, names: Sequence[str], seed: int, effort: float = 1
) -> DailyNetwork:
    """`effort` is the share of the usual number of steps."""
    torch.manual_seed(seed)
    inputs, weight, sold = midnights.inputs, midnights.weight, midnights.sold
    parts = [[name for name in names if inputs.named[name].ndim == ndim] for ndim in (1, 2)]
    network = DailyNetwork(*parts)
    amounts = [np.minimum(sold / inputs.scale, _MOST_TIMES_USUAL), inputs.usual / inputs.scale]
    amounts += [midnights.exposure, midnights.brief.is_open[:TREE_DAYS]]
    # Rows first, so that a batch is read in whole lines.
    tables = [each.permute(2, 0, 1).contiguous() for each in _stacked(inputs, parts, amounts)]

    def taken(rows: Array) -> list[Tensor]:
        return [table[rows].permute(1, 2, 0).contiguous() for table in tables]

    steps = round(effort * min(_MOST_STEPS, _PASSES * len(weight) / _BATCH))
    chances = weight / weight.sum(dtype=np.float64)
    batches = np.random.default_rng(seed).choice(
        len(weight), (steps, _BATCH), p=chances / chances.sum()
    )
    sample = taken(batches[:80].ravel())
    network.row_reader.adapt(sample[0])
    network.day_reader.adapt(sample[1])
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=_DECAY, fused=True)
    for step, batch in enumerate(batches):
        of_row, of_day, came = taken(batch)
        optimizer.param_groups[0]["lr"] = _RATE * min(0.05 + 12 * step / steps, 1 - step / steps)
        optimizer.zero_grad()
        _loss(*network(of_row, of_day, _NOISE), *came).backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(network.parameters(), 1, foreach=True)
        optimizer.step()
    return network


def _loss(
    mean: Tensor, spread: Tensor, sold: Tensor, usual: Tensor, exposure: Tensor, is_open: Tensor
) -> Tensor:
    """Pinball loss on the quantiles that a `Voice` gives, and Poisson loss on each day."""
    expected, third = mean.exp() * usual * exposure, (spread.exp() / 3).clamp(max=0.75)
    error = sold.cumsum(0) - (1 + (_SCORES - third) * third).relu() ** 3 * expected.cumsum(0)
    usable = (exposure.cumsum(0) > _LEAST_SEEN * is_open.cumsum(0)) & (exposure > 0)
    pinball = (error * _LEVELS + (-error).relu()).mean(0) * usable / _LEADS**1.4
    poisson = (expected - sold * (expected + 1e-5).log()) / _LEADS**0.7
    loss: Tensor = (pinball + _OF_POISSON * poisson).sum(0).mean()
    return loss
