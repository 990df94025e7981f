"""The light step's network. Tensors have rows last.

Before anything of today has passed or sold, it changes nothing. What it multiplies a day by does
not depend on that day's planned price, so the base forecast's response to prices carries over.
"""

from collections.abc import Sequence

import onnx
import torch
from torch import Tensor, nn

from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.forecasting.forecast import LEVELS
from shelfcast.models.core.forecasting.intraday import INPUTS_KEY
from shelfcast.models.core.forecasting.intraday_inputs import CHAIN_SURPRISES, OWN_SURPRISES
from shelfcast.models.offline.training.network import Dense
from shelfcast.models.offline.training.tracing import traced

_WIDTH, _OWN_WIDTH = 48, 16
# How much of each part of a surprise is left after a day. One more part stays, for an item in its
# first week, and two last as long as today's offer does.
_FADES, _OF_OFFER, _WEEK_OLD = (0.0, 0.4, 0.68), 0.93, 1 / 8
_PARTS = len(_FADES) + 3
# Quantiles are reshaped in one way today, in another tomorrow, and in a third after that.
_SPANS, _NEAR_DAYS = 3, 7
_SHAPES, _WIDEST_UNIT = 2 + _SPANS, 2.0
_LARGEST_LOG = 4.0


class IntradayNetwork(nn.Module):
    """`names` are its inputs, in order."""

    fades: Tensor
    days: Tensor
    spans: Tensor
    scores: Tensor

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.names = list(names)
        self.place = {name: place for place, name in enumerate(names)}
        self.own_inputs = self.place[CHAIN_SURPRISES[0]]
        own, both = len(OWN_SURPRISES), len(OWN_SURPRISES) + len(CHAIN_SURPRISES)
        self.own_encoder = Dense(self.own_inputs, _OWN_WIDTH)
        self.own_head = Dense(_OWN_WIDTH, own * _PARTS, True)
        self.first, self.second = Dense(len(names), _WIDTH), Dense(_WIDTH, _WIDTH)
        self.head = Dense(_WIDTH, both * _PARTS, True)
        self.shape_head = Dense(_WIDTH, len(LEVELS) * _SHAPES, True)
        days = torch.arange(HORIZON_DAYS)
        constants = {
            "fades": torch.stack([fade**days for fade in _FADES], dim=1),
            "days": days[:, None].float(),
            "spans": days.clamp(max=_SPANS - 1),
            "scores": torch.special.ndtri(torch.from_numpy(LEVELS).float())[:, None, None] / 3,
        }
        for name, value in constants.items():
            self.register_buffer(name, value, persistent=False)

    def forward(
        self, inputs: Tensor, steps: Tensor, mean: Tensor, lasts: Tensor, noise: float = 0
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The steps and means of what is still to come, and the logs of the multipliers that the
        store's own sales and the chain's bring, [2, days, rows]."""

        def named(*names: str) -> Tensor:
            return inputs[[self.place[name] for name in names]]

        days, fades, spans = (each[: len(mean)] for each in (self.days, self.fades, self.spans))
        # Noise keeps it from telling one item's day from another's, which many stores share.
        blurred = inputs + noise * torch.randn_like(inputs) if noise else inputs
        elapsed, told = named("elapsed"), named("chain_told")
        own = named(*OWN_SURPRISES)
        # A day that is shut, or on which the item hardly sells, says nothing about the others.
        telling = torch.where(days == 0, 1, named("telling"))
        during = (days < lasts[:, None]) * _OF_OFFER**days

        def logs(gains: Tensor, surprises: Tensor) -> tuple[Tensor, Tensor]:
            """Each day's multiplier, and what an unnamed cut adds to it."""
            parts = (gains.reshape(_PARTS, len(surprises), -1) * surprises).sum(1)
            lasting = parts[-3] * (named("newness") - _WEEK_OLD).relu()
            found = fades @ parts[:-3] + lasting + during[0] * parts[-2]
            # That may only add, or lowering a price could lower the forecast.
            of_cut = during[1] * parts[-1].clamp(0, _LARGEST_LOG / 2)
            return found.clamp(-_LARGEST_LOG, _LARGEST_LOG) * telling, of_cut * telling

        own_code = self.own_encoder(blurred[: self.own_inputs]).relu()
        code = self.second(self.first(blurred).relu()).relu()
        alone = torch.add(*logs(self.own_head(own_code), own))
        plain, of_cut = logs(self.head(code), torch.cat([own, named(*CHAIN_SURPRISES)]))
        final = plain + of_cut
        by_chain = (final - alone) * (told > 0)

        # A part of each step keeps the base's shape, and the rest is a multiple of the new mean.
        # Later days share one factor, so that each of the base's totals has a positive weight.
        least = plain[1:_NEAR_DAYS].amin(0, True).clamp(max=0)
        left = 1 - elapsed * (days == 0)
        times, shared = final.exp() * left, torch.where(days == 0, final, least).exp() * left
        begun = (3 * (elapsed + named("exposure")) + told).clamp(max=1)
        given_up, apart = self.shape_head(code).reshape(len(LEVELS), _SHAPES, -1).split([2, 3], 1)
        kept = (1 - begun * telling[:2] * given_up.sigmoid())[:, spans.clamp(max=1)] * shared
        # In spreads, so that a sure forecast stays sure.
        units = named("spread_left", "spread", "spread").exp().clamp(max=_WIDEST_UNIT)
        multiple = ((apart + self.scores) * units).clamp(max=_LARGEST_LOG).exp()[:, spans]
        daily = mean * times
        steps = kept * steps + (times - kept).relu() * mean * multiple
        return steps, daily, torch.stack([final - by_chain, by_chain])

    def to_onnx(self) -> bytes:
        shapes = {
            "inputs": (len(self.names),),
            "steps": (len(LEVELS), HORIZON_DAYS),
            "mean": (HORIZON_DAYS,),
            "lasts": (2,),
        }
        outputs = {"later_steps": 2, "daily": 1, "surprises": 2}
        sample = (torch.zeros(*shape, 3) for shape in shapes.values())
        model = traced(self, sample, {name: len(shape) for name, shape in shapes.items()}, outputs)
        onnx.helper.set_model_props(model, {INPUTS_KEY: ",".join(self.names)})
        return model.SerializeToString()  # type: ignore[no-any-return]

    @classmethod
    def from_onnx(cls, content: bytes) -> "IntradayNetwork":
        model = onnx.load_from_string(content)
        network = cls({p.key: p.value for p in model.metadata_props}[INPUTS_KEY].split(","))
        stored = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
        network.load_state_dict({n: torch.tensor(stored[n]) for n in network.state_dict()})
        return network
