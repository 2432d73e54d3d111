"""Predictions for any rows, for each draw, a few rows at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from apcstan.errors import ApcError
from apcstan.estimands import observed
from apcstan.estimands.context import Context
from apcstan.estimands.departures import RowDepartures, check_groups, row_departures
from apcstan.estimands.draws import Draws
from apcstan.estimands.population import Population, Shift
from apcstan.model.coefficients import Block
from apcstan.model.layout import Layout
from apcstan.model.mappers import NO_NOISE, Placed
from apcstan.model.rows import Rows
from apcstan.model.tiers import Tier, mean_departure

NUMBERS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Predictor:
    """The linear predictors of some rows.

    Attributes:
        effects: Shaped (predictor, draw, entry), with new levels drawn.
        estimable: Whether each row's predictors are settled.
        unseen: Whether each has a level that was drawn from its prior.
        departures: What each tier adds to the `effects`, which are then the common ones.
    """

    context: Context
    draws: Draws
    rows: Rows
    placed: dict[str, Placed]
    effects: np.ndarray
    estimable: np.ndarray
    unseen: np.ndarray
    departures: list[RowDepartures]

    @classmethod
    def of(cls, context: Context, draws: Draws, frame: pd.DataFrame, seed: int = 0) -> Predictor:
        layout = context.layout
        layout.require_effects()
        inputs = observed.inputs(context, frame)
        check_groups(context, inputs.frame)
        rows, placed = layout.place(inputs)
        unseen = {
            name: one.unseen for name, one in placed.items() if one.unseen is not None and one.unseen.any()
        }
        if unseen and draws.has_estimate:
            raise ApcError(
                f"These rows have levels of {next(iter(unseen))!r} that the fit never saw. Maximum likelihood has "
                "no prior to continue them with; use fit()."
            )
        draws = replace(draws, effects=draws.effects - mean_departure(context.tiers, draws.departures))
        effects, rng = _with_new_levels(layout, placed, draws.effects), np.random.default_rng(seed)
        for block, predictors, entries, root in _prior_noise(layout, placed, rows, draws.blocks):
            noise = draws.sd_of(block)[:, None] * rng.normal(size=(len(draws), root.shape[1])) @ root.T
            effects[predictors, :, entries] += noise
        departures = [
            _of_a_tier(layout, tier, placed, rows, inputs.frame, draws, rng) for tier in context.tiers
        ]
        moved = rows.predict(_with_new_levels(layout, placed, context.identification.unsettled.T))
        estimable = ~(np.abs(moved) > 1e-5).any((0, 1))
        if context.unsettled is not None:
            along = replace(
                context, unsettled=None, tiers=tuple(replace(t, shares=0 * t.shares) for t in context.tiers)
            )
            for some, eta in cls.of(along, context.unsettled, frame).chunks():
                estimable[some] &= ~(np.abs(eta) > 1e-5).any((0, 1))
        is_unseen = np.any([np.zeros(len(frame)), *unseen.values(), *(one.is_new for one in departures)], 0)
        return cls(context, draws, rows, placed, effects, estimable, is_unseen, departures)

    def by_draw(self) -> Iterator[np.ndarray]:
        """Every row's predictors, shaped (predictor, row), in each draw."""
        every = np.arange(len(self.rows))
        designs = [
            one.design(every, (self.rows.matrix() @ own for own in one.basis)) for one in self.departures
        ]
        step = np.clip(NUMBERS_AT_ONCE // (len(every) * len(self.effects)), 1, len(self.draws))
        for some in (slice(start, start + step) for start in range(0, len(self.draws), step)):
            eta = self.rows.predict(self.effects[:, some])
            for one, design in zip(self.departures, designs, strict=True):
                eta += one.predict(design, some)
            yield from eta.swapaxes(0, 1)

    def chunks(
        self, rows: np.ndarray | None = None, shift: Shift | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some rows, and their predictors shaped (predictor, draw, row). A shift is by each row's own group."""
        layout, predictors = self.context.layout, len(self.effects)
        if shift:
            functions = self.context.identification.by_convention(layout.in_predictors(shift.functions))
            shifts = (
                (self.draws.effects @ functions.T).reshape(len(self.draws), predictors, -1).swapaxes(0, 1)
            )
        rows = np.arange(len(self.rows)) if rows is None else rows
        count = np.clip(len(rows) * self.effects[..., 0].size // NUMBERS_AT_ONCE, 1, len(rows))
        for chunk in np.array_split(rows, count):
            own = self.rows.take(chunk)
            eta = own.predict(self.effects)
            if shift:
                eta += shifts @ shift.amounts[chunk].T
            matrix = own.matrix() if self.departures else None
            for one in self.departures:
                columns = np.array([matrix @ basis for basis in one.basis])
                if shift:
                    fitted = (functions @ one.tier.basis).reshape(predictors, len(shift.functions), -1)
                    columns[..., : fitted.shape[-1]] += shift.amounts[chunk] @ fitted
                eta += one.predict(one.design(chunk, columns))
            yield chunk, eta

    def on_scale(
        self, population: Population, scale: str, seed: int = 0
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of the population's rows, and their predictions shaped (draw, row, category).

        Args:
            scale: "link"; or "mean" or "outcome", for all the copies of each row.
        """
        draws, family, rng = self.draws, self.context.family, np.random.default_rng([seed, 1])
        size, copies = (
            np.ones(len(self.rows)) if x is None else x for x in (population.size, population.copies)
        )
        for rows, eta in self.chunks(shift=population.shift):
            if scale == "link":
                values = eta
            else:
                with np.errstate(over="ignore"):  # a distant forecast's tail, whose mean is then withheld
                    values = family.mean(eta) * (size[rows] * copies[rows])
            if scale == "outcome":
                first = int(draws.has_estimate)
                drawn = family.draw_copies(rng, eta, size[rows], copies[rows], draws.parameters)
                values[:, first:] = drawn[-len(values) :, first:]
            yield rows, np.moveaxis(np.where(self.estimable[rows], values, np.nan), 0, -1)

    def summed_weights(self, shares: sparse.csr_array) -> np.ndarray:
        """The weights on the fitted entries that give shares @ one predictor, shaped (sum, entry)."""
        layout, summed = self.context.layout, (shares @ self.rows.matrix()).toarray()
        parts = []
        for term in layout.terms:
            own = summed[:, self.rows.entries[term.name]]
            if term.name in self.placed and (extension := self.placed[term.name].extension):
                own = (own.reshape(len(own), term.copies, -1) @ extension.mean).reshape(len(own), term.size)
            parts.append(own)
        return np.hstack(parts)


def _with_new_levels(layout: Layout, placed: dict[str, Placed], effects: np.ndarray) -> np.ndarray:
    """From effects shaped (draw, effect) to (predictor, draw, entry), with new levels at their means."""
    by_predictor = effects.reshape(len(effects), len(layout.predictors), layout.size).swapaxes(0, 1)
    parts, leading = [], by_predictor.shape[:2]
    for term in layout.terms:
        own = by_predictor[..., layout.entries[term.name]]
        if term.name in placed and (extension := placed[term.name].extension):
            own = own.reshape(*leading, term.copies, term.width) @ extension.mean.T
            own = own.reshape(*leading, term.copies * len(extension.mean))
        parts.append(own)
    return np.concatenate(parts, axis=-1)


def _prior_noise(
    layout: Layout, placed: dict[str, Placed], rows: Rows, blocks: Sequence[Block]
) -> Iterator[tuple[Block, int | slice, slice, np.ndarray]]:
    """For each curve with new levels: its sd's block, its predictors and entries, and the root of their noise."""
    curves = [(block, curve) for block in blocks for curve in block.curves]
    for name, one in placed.items():
        for block, curve in curves:
            if one.extension and curve.term == name:
                loadings = layout.loadings(layout.curve(name))
                root = np.kron(loadings[loadings.argmax(1) == curve.copy].T, one.extension.root)
                yield (
                    block,
                    slice(None) if curve.predictor is None else curve.predictor,
                    rows.entries[name],
                    root,
                )


def _of_a_tier(
    layout: Layout,
    tier: Tier,
    placed: dict[str, Placed],
    rows: Rows,
    frame: pd.DataFrame,
    draws: Draws,
    rng: np.random.Generator,
) -> RowDepartures:
    bases, sds = [_with_new_levels(layout, placed, tier.basis.T).swapaxes(1, 2)], []
    for block, predictors, entries, root in _prior_noise(layout, placed, rows, tier.coefficients.blocks):
        left, sizes, _ = np.linalg.svd(root, full_matrices=False)  # so that each node takes few numbers
        if (kept := sizes > NO_NOISE).any():
            bases.append(np.zeros((*bases[0].shape[:2], kept.sum())))
            bases[-1][predictors, entries] = (left * sizes)[:, kept]
            sds.append(draws.sd_of(block))
    return row_departures(tier, frame, draws, bases, sds, rng)
