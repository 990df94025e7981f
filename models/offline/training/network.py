"""The encoder-decoder network. Tensors have rows last, which keeps every operation vectorised.

It forecasts in three stages, each a correction in logs to the one before: the plan, then the
store's own sales, then the chain's. Their ratios explain the forecast.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.forecasting.forecast import LEVELS
from shelfcast.models.core.forecasting.levers import DISPLAY_LEVERS, PAST_DAYS

EMBEDDING = 8
_PLAN_WIDTH, _OWN_WIDTH, _WIDTH, _DAY_WIDTH = 48, 32, 112, 24
_SEEN = PAST_DAYS + 1
# Whatever a history says, a cut or a larger display must show.
_LEAST_WEIGHTS = {"lever.cut": 0.2, "lever.display": 0.05}
_FIRST_STEPS = (0.45, 0.25, 0.15, 0.12, 0.12, 0.16, 0.15, 0.15, 0.3)
_LARGEST_LOG = 7.0
# A lever's weight cannot be 0. This bias makes it 0.00005, from where it can still be learnt.
_IDLE_LEVER = -8.0


class Outputs(NamedTuple):
    """In multiples of the level."""

    quantiles: Tensor  # [LEVELS, HORIZON_DAYS, rows], cumulative
    daily: Tensor  # [3 stages, HORIZON_DAYS, rows]
    factors: Tensor  # [5, HORIZON_DAYS, rows]: calendar, promotion, display, own, chain


class Dense(nn.Linear):
    def __init__(self, inputs: int, outputs: int, start_small: bool = False) -> None:
        super().__init__(inputs, outputs)
        if start_small:
            self.weight.data *= 0.1
            self.bias.data *= 0

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias[:, None], self.weight, x)


def _encoder(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(Dense(inputs, width), nn.ReLU(), Dense(width, width), nn.ReLU())


class Network(nn.Module):
    """`layout` is that of `Features`. Id 0 stands for an unknown item or store."""

    kept: Tensor
    least: Tensor
    lever_sums: Tensor
    shapes: Tensor
    over_levels: Tensor
    over_days: Tensor
    same_weekday: Tensor

    def __init__(self, layout: Mapping[str, int], items: int = 0, stores: int = 0) -> None:
        super().__init__()
        self.layout = dict(layout)
        self.sizes: dict[str, int] = {}
        counts: dict[str, int] = {}
        for name, size in layout.items():
            block = name if name.startswith("given.") else name.partition(".")[0]
            self.sizes[block] = self.sizes.get(block, 0) + size
            counts[block] = counts.get(block, 0) + 1
        self.levers, self.continuations, self.day_inputs = (
            counts[b] for b in ("lever", "sequel", "day")
        )
        levels, weights = len(LEVELS), self.levers + self.continuations

        # Ids only shift weekdays and lever weights. Fed to the encoder, they let it memorise.
        self.items, self.stores = (nn.Embedding(n + 1, EMBEDDING, 0) for n in (items, stores))
        for table in (self.items, self.stores):
            table.weight.data *= 0
        self.traits = nn.Parameter(torch.randn(7 + self.levers, EMBEDDING) * 0.15)
        self.plan_encoder = _encoder(self.sizes["plan"], _PLAN_WIDTH)
        self.plan_head = Dense(_PLAN_WIDTH, 1 + self.levers + self.day_inputs, True)
        own = _PLAN_WIDTH + self.sizes["plan"] + self.sizes["own"] + 4 * _SEEN
        self.own_encoder = nn.Sequential(Dense(own, _OWN_WIDTH), nn.ReLU())
        self.own_head = Dense(_OWN_WIDTH, HORIZON_DAYS + weights, True)
        self.encoder = _encoder(own + self.sizes["chain"] + 2 * _SEEN, _WIDTH)
        self.head_sizes = [HORIZON_DAYS, HORIZON_DAYS, weights, 6 * 3, _DAY_WIDTH]
        self.head = Dense(_WIDTH, sum(self.head_sizes), True)
        self.head.weight.data[-_DAY_WIDTH:] *= 10
        self.horizons = nn.Parameter(torch.randn(_DAY_WIDTH, HORIZON_DAYS, 1) * 0.3)
        self.day_decoder = Dense(self.day_inputs + 2, _DAY_WIDTH)
        self.day_head = Dense(_DAY_WIDTH, 2 + 2 * levels, True)
        self.day_head.bias.data[2:] = torch.tensor(_FIRST_STEPS).log().repeat(2)

        names = [name for name in layout if name.startswith(("lever.", "sequel."))]
        is_display = [float(n.partition(".")[2] in DISPLAY_LEVERS) for n in names[: self.levers]]
        days = torch.arange(HORIZON_DAYS)
        self.register_buffer("kept", torch.ones(sum(layout.values()), 1))
        constants = {
            "least": torch.tensor([[_LEAST_WEIGHTS.get(name, 0.0)] for name in names]),
            "lever_sums": torch.tensor([[1.0] * self.levers, is_display]),
            "shapes": torch.stack([torch.ones(HORIZON_DAYS), 0.6**days, days == 0], dim=1),
            "over_levels": torch.ones(levels, levels).tril(),
            "over_days": torch.ones(HORIZON_DAYS, HORIZON_DAYS).tril(),
            "same_weekday": torch.eye(7, _SEEN)[days % 7],
        }
        for name, value in constants.items():
            self.register_buffer(name, value, persistent=False)

    def start_from(self, weights: Mapping[str, Tensor], layout: Mapping[str, int]) -> None:
        """Take over all but the ids from a network of `layout`. What it lacks has no effect."""
        theirs, ours = _feature_axes(layout), _feature_axes(self.layout)
        for key, parameter in self.named_parameters():
            if key in ours:
                axis, labels = ours[key]
                old = dict(zip(theirs[key][1], weights[key].unbind(axis), strict=True))
                for label, part in zip(labels, parameter.data.unbind(axis), strict=True):
                    # The later heads only shift the weight that the plan gives a lever.
                    block = "lever." if key.startswith("plan_head") else "sequel."
                    is_idle = key.endswith("bias") and label.startswith(block)
                    part.copy_(old.get(label, torch.tensor(_IDLE_LEVER * is_idle)))
            elif key not in ("items.weight", "stores.weight"):
                parameter.data.copy_(weights[key])

    def widen(self, factor: float) -> None:
        """Move the quantiles above the median further from it."""
        upper = torch.from_numpy(LEVELS > 0.5).repeat(2)
        self.day_head.bias.data[2:][upper] += math.log(factor)

    def pruned(self) -> "Network":
        """The same forecasts without the inputs that are not kept, so that none is computed."""
        masks = self.kept.split(list(self.layout.values()))  # type: ignore[no-untyped-call]
        layout = {n: len(mask) for n, mask in zip(self.layout, masks, strict=True) if mask.all()}
        network = Network(layout)
        network.start_from(self.state_dict(), self.layout)
        network.items, network.stores = self.items, self.stores
        return network

    def forward(self, features: Tensor, item: Tensor, store: Tensor) -> Outputs:
        features = features if self.kept.all() else features * self.kept
        parts = torch.split(features, list(self.sizes.values()))
        x = dict(zip(self.sizes, parts, strict=True))
        days = x["day"].reshape(self.day_inputs, PAST_DAYS + HORIZON_DAYS, -1)
        levers = x["lever"].reshape(self.levers, _SEEN + HORIZON_DAYS + 1, -1)
        traits = self.traits @ (self.items(item) + self.stores(store)).T

        # The plan: what the calendar and the offers say of the past week and the days ahead.
        context = self.plan_encoder(x["plan"])
        level, logits, day_weights = self.plan_head(context).split(
            [1, self.levers, self.day_inputs]
        )
        logits = logits + traits[7:] - 2
        calendar = level + (days * day_weights[:, None]).sum(0)
        calendar = calendar + _by_day(traits[:7], x["given.weekday"])
        weights = positive(logits) + self.least[: self.levers]
        effects = self.lever_sums @ (levers * weights[:, None]).flatten(1)
        offered, shown = effects.reshape(2, _SEEN + HORIZON_DAYS + 1, -1)
        past_lift, lift, ordinary = torch.split(offered, [_SEEN, HORIZON_DAYS, 1])
        past_calendar, calendar = calendar[:_SEEN], calendar[PAST_DAYS:]
        planned = calendar + lift

        # Sold against expected, here and in the other stores.
        expected = (past_calendar + past_lift).detach().clamp(max=_LARGEST_LOG).exp()
        own = _surprise(x["given.sold"], x["given.exposure"] * expected)
        chain = _surprise(x["given.chain_sold"], x["given.chain_exposure"] * expected)
        felt_lift = past_lift.detach() * (x["given.exposure"] > 0)
        evidence = torch.cat(
            [
                context,
                x["plan"],
                x["own"],
                own,
                x["given.exposure"],
                felt_lift,
                past_calendar.detach(),
            ]
        )
        ahead = torch.cat(
            [levers[:, _SEEN:-1], x["sequel"].reshape(self.continuations, HORIZON_DAYS, -1)]
        )
        logits = nn.functional.pad(logits + 2, (0, 0, 0, self.continuations)) - 2

        def lift_with(shift: Tensor) -> Tensor:
            return (ahead * (positive(logits + shift) + self.least)[:, None]).sum(0)

        change = self.own_head(self.own_encoder(evidence))
        with_own = calendar + change[:HORIZON_DAYS] + lift_with(change[HORIZON_DAYS:])

        code = self.encoder(torch.cat([evidence, x["chain"], chain * 2, own - chain]))
        change, gain, shift, trust, summary = self.head(code).split(self.head_sizes)
        per_day = torch.cat(
            [
                days[:, PAST_DAYS:],
                (self.same_weekday @ own)[None],
                (self.same_weekday @ chain)[None],
            ]
        )
        hidden = self.day_decoder(per_day.flatten(1)).reshape(_DAY_WIDTH, HORIZON_DAYS, -1)
        decoded = self.day_head((hidden + self.horizons + summary[:, None]).relu().flatten(1))
        day_change, day_gain = decoded[:2].reshape(2, HORIZON_DAYS, -1)
        surprises = torch.cat(
            [part for s in (own, chain) for part in (s[-2:], s[:-2].mean(0, True))]
        )
        carried = self.shapes @ (trust.reshape(6, 3, -1) * surprises[:, None]).sum(0)
        base = calendar + change + day_change + carried
        lift = lift_with(shift) * (gain + day_gain).clamp(-1.5, 1.5).exp()
        final = base + lift

        is_open = x["given.open"]
        daily = torch.stack([planned, with_own, final]).clamp(max=_LARGEST_LOG).exp() * is_open
        # Usual and lifted demand each have their own spread. Adding positive steps over levels
        # and then over days keeps the quantiles ordered both ways, and monotone in the levers.
        usual = torch.minimum(base, final).clamp(max=_LARGEST_LOG).exp() * is_open
        usual_steps, lifted_steps = (
            decoded[2:].clamp(-12, 3).exp().reshape(2, len(LEVELS), HORIZON_DAYS, -1)
        )
        steps = usual_steps * usual + lifted_steps * (daily[2] - usual)
        by_day = (self.over_levels @ steps.flatten(1)).reshape(len(LEVELS), HORIZON_DAYS, -1)

        display = shown[_SEEN:-1] - shown[-1:]
        by_chain = (final - with_own) * x["chain"][:1]
        promotion = planned - calendar - ordinary - display
        logs = [calendar + ordinary, promotion, display, final - planned - by_chain, by_chain]
        factors = torch.stack(logs).clamp(-20, 20).exp()
        return Outputs(self.over_days @ by_day, daily, factors)


def _feature_axes(layout: Mapping[str, int]) -> dict[str, tuple[int, list[str]]]:
    """Each parameter that grows with the layout: along which axis, and a label for each place."""

    def labels(*parts: str | int) -> list[str]:
        """A part is a block of features, or a number of places that every layout has."""
        found: list[str] = []
        for at, part in enumerate(parts):
            sizes = {n: size for n, size in layout.items() if n.startswith(f"{part}.")}
            for name, size in ({str(at): part} if isinstance(part, int) else sizes).items():
                shared_by_days = part in ("day", "lever", "sequel")
                found += [f"{name}/{i}" for i in range(1 if shared_by_days else size)]
        return found

    evidence = (_PLAN_WIDTH, "plan", "own", 4 * _SEEN)
    heads = {
        "plan_head": labels(1, "lever", "day"),
        "own_head": labels(HORIZON_DAYS, "lever", "sequel"),
        "head": labels(2 * HORIZON_DAYS, "lever", "sequel", 6 * 3 + _DAY_WIDTH),
    }
    return {f"{head}.{kind}": (0, heads[head]) for head in heads for kind in ("weight", "bias")} | {
        "traits": (0, labels(7, "lever")),
        "plan_encoder.0.weight": (1, labels("plan")),
        "own_encoder.0.weight": (1, labels(*evidence)),
        "encoder.0.weight": (1, labels(*evidence, "chain", 2 * _SEEN)),
        "day_decoder.weight": (1, labels("day", 2)),
    }


def positive(logits: Tensor) -> Tensor:
    """Softplus. onnxruntime's own is not vectorised."""
    return (1 + logits.clamp(max=30).exp()).log()


def _surprise(sold: Tensor, expected: Tensor) -> Tensor:
    return ((sold + 0.2) / (expected + 0.2)).log()


def _by_day(by_weekday: Tensor, today: Tensor) -> Tensor:
    """Effects of Monday to Sunday, as those of the past week and the plan's days."""
    week = torch.arange(7)
    turned = by_weekday[(week[:, None] + week) % 7]
    from_today = (turned * today[:, None]).sum(0)
    centred = from_today - from_today.mean(0, keepdim=True)
    return centred[torch.arange(-PAST_DAYS, HORIZON_DAYS) % 7]
