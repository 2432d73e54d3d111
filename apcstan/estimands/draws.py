"""Draws of everything that a prediction needs."""

from dataclasses import dataclass, field, replace

import numpy as np

from apcstan.model.coefficients import Block


@dataclass(frozen=True)
class Draws:
    """Each array has the draws along its first axis, but for the `departures`."""

    effects: np.ndarray
    sds: np.ndarray  # one for each of the `blocks`, in the design's units
    parameters: dict[str, np.ndarray]  # the family's, each shaped (draw, 1)
    blocks: tuple[Block, ...] = ()
    has_estimate: bool = False  # whether the first draw is a point estimate, from a fit with no priors
    departures: dict[str, np.ndarray] = field(
        default_factory=dict
    )  # by tier, shaped (node, coefficient, draw)

    def __len__(self) -> int:
        return len(self.effects)

    def take(self, which: np.ndarray | slice) -> Draws:
        parameters = {name: values[which] for name, values in self.parameters.items()}
        departures = {name: values[..., which] for name, values in self.departures.items()}
        return replace(
            self,
            effects=self.effects[which],
            sds=self.sds[which],
            parameters=parameters,
            departures=departures,
        )

    def sd_of(self, block: Block) -> np.ndarray:
        return self.sds[:, [(one.name, one.level) for one in self.blocks].index((block.name, block.level))]

    def centre(self) -> Draws:
        """The point estimate, or else the posterior mean, as one draw."""
        if self.has_estimate:
            return self.take(slice(1))
        parameters = {name: values.mean(0)[None] for name, values in self.parameters.items()}
        departures = {name: values.mean(-1, float, keepdims=True) for name, values in self.departures.items()}
        effects, sds = self.effects.mean(0)[None], self.sds.mean(0)[None]
        return replace(self, effects=effects, sds=sds, parameters=parameters, departures=departures)

    def at_most(self, count: int) -> Draws:
        if count >= len(self):
            return self
        return self.take(np.unique(np.linspace(0, len(self) - 1, count).astype(int)))

    def by_set(self, sets: int, most: int | None = None) -> list[Draws]:
        """A share for each imputed set, with at most `most` in all. Each begins with any point estimate."""
        if self.has_estimate:
            each = min(most or len(self), len(self) - 1) // sets
            return [self.take(np.r_[0, 1 + own * each + np.arange(each)]) for own in range(sets)]
        each = len(self) // sets
        shares = (self.take(slice(own * each, (own + 1) * each)) for own in range(sets))
        return [share.at_most(max(most // sets, 1) if most else each) for share in shares]
