"""The table of everything that a fit estimates, and its print-out."""

import numpy as np
import pandas as pd
import scipy

from apcstan.errors import listed
from apcstan.estimands import quantities, sampled
from apcstan.estimands.by_group import by_group
from apcstan.estimands.context import Context
from apcstan.estimands.findings import Findings
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.intervals import Interval, summarise_draws
from apcstan.estimands.linear import Linear, linear_table
from apcstan.estimands.normal import Normal, missing_information
from apcstan.estimands.posterior import Posterior
from apcstan.estimands.table import Table, leading, noted, wrapped

FORMATS = {
    "rhat": "{:.3f}".format,
    "ess_bulk": "{:.0f}".format,
    "ess_tail": "{:.0f}".format,
    "fmi": "{:.2f}".format,
}

MOST_PRINTED = 30  # rows


@by_group()
def summary(fit: FittedModel, prob: float = 0.9, interval: str = "hdi") -> Table:
    """Every coefficient, slope, sd and effect, in the data's own units, with what it rests on.

    Args:
        prob: The probability within each interval.
        interval: "hdi" for highest-density, or "equal-tailed".
        by: Columns of the model's groups, for each group's summary.
    """
    chosen = Interval(prob, interval)
    return noted(
        _everything(fit, chosen),
        [*fit.notes(chosen), *fit.context.assumptions(), *fit.context.about_privacy()],
    )


def without_curves(fit: FittedModel, interval: Interval) -> pd.DataFrame:
    table = _everything(fit, interval)
    curves = {
        name for one in quantities.reported(fit.context) if one.is_curve for name in one.summary_labels().term
    }
    return table[~(table["term"].isin(curves) & (table["level"] != ""))]


def _everything(fit: FittedModel, interval: Interval) -> pd.DataFrame:
    if not fit.parts or fit.context.populations is None:
        return _of_one_fit(fit, interval)
    tables = [_of_one_fit(fit, interval)]
    for part, labels in zip(fit.parts, fit.context.populations.labels.to_numpy(), strict=True):
        own = without_curves(part, interval)
        tables.append(own.assign(term=own["term"] + f" ({', '.join(map(str, labels))})"))
    return pd.concat(tables, ignore_index=True)


def _of_one_fit(fit: FittedModel, interval: Interval) -> pd.DataFrame:
    if isinstance(posterior := fit.distribution, Posterior):
        if posterior.convergence is None:  # as for one of several groups
            is_approximate = getattr(fit.method, "is_approximate", False)
            posterior = sampled.with_convergence_by_set(fit.context, posterior, is_approximate)
        return _of_draws(fit.context, posterior, interval)
    assert isinstance(fit.method, Findings) and isinstance(fit.distribution, Normal)
    return _of_estimates(fit, fit.distribution, fit.method, interval)


def _of_draws(context: Context, posterior: Posterior, interval: Interval) -> pd.DataFrame:
    named = sampled.variables(context, posterior)
    linear = Linear.stacked([quantity.in_summary() for quantity, _ in named])
    draws = np.concatenate([own for _, own in named], axis=-1)
    health = pd.DataFrame(
        np.transpose(np.asarray(posterior.convergence)), columns=["rhat", "ess_bulk", "ess_tail"]
    )
    if (sets := context.sets) > 1:
        by_set = draws.reshape(sets, -1, draws.shape[-1])
        between = (1 + 1 / sets) * by_set.mean(1).var(0, ddof=1)
        health["fmi"] = missing_information(by_set.var(1, ddof=1).mean(0), between, sets)
    table = pd.concat([leading(linear.labels), summarise_draws(draws, interval), health], axis=1)
    return table.assign(rests_on=context.identification.rests_on(linear.weights))


def _of_estimates(fit: FittedModel, normal: Normal, findings: Findings, interval: Interval) -> pd.DataFrame:
    linear = Linear.stacked([quantity.in_summary() for quantity in quantities.reported(fit.context)])
    table = linear_table(fit, linear, interval)
    if fit.context.sets > 1:
        share = normal.missing_information(fit.context.identification.by_convention(linear.weights))
        table.insert(len(table.columns) - 1, "fmi", np.where(table["mean"].isna(), np.nan, share))
    parts = [table]
    for name, value in normal.parameters.items():
        error = findings.log_errors[name]
        value = 0.0 if np.isnan(error) and findings.goodness.df > 0 else value  # at its boundary
        lower, upper = value * np.exp(scipy.stats.norm.ppf(interval.tails) * error)
        row = {"mean": value, "sd": value * error, "lower": lower, "upper": upper, "rests_on": "data"}
        parts.append(pd.DataFrame([{"term": name, "level": "", **row}]))
    return leading(pd.concat(parts))


def description(fit: FittedModel) -> list[str]:
    """The model and its data, in a few lines."""
    context = fit.context
    dropped = f" ({context.dropped:,} incomplete ones dropped)" if context.dropped else ""
    lines = [
        *context.spec.describe(),
        f"{context.rows:,} rows{dropped}. Scale of the effects: {context.family.effect_scale}.",
    ]
    if context.categories not in ((), (0, 1)):
        lines.append(f"Categories, in order: {listed(context.categories, 50)}.")
    if context.populations and context.spec.by:
        labels = context.populations.labels
        if inner := [part.context.populations.labels for part in fit.parts if part.context.populations]:
            labels = pd.concat([labels, *inner], ignore_index=True)
        counts = [
            f"{labels[name].nunique():,} of {name!r}"
            if labels[name].nunique() > 1
            else f"{name} {labels[name].dropna().iloc[0]!r}"
            for name in labels
        ]
        lines.append(f"Groups: {', '.join(counts)}.")
    return [*lines, *context.about_privacy()]


def cut_short(fit: FittedModel, table: Table) -> Table:
    """Where each of many separate groups has its own rows, only the first."""
    if len(fit.parts) < 3 or len(table) <= MOST_PRINTED:
        return table
    note = f"{len(table) - MOST_PRINTED:,} more rows, of other groups, are left out; see summary()."
    return noted(table[:MOST_PRINTED], [note, *table.notes])


def print_out(fit: FittedModel) -> str:
    context, interval = fit.context, Interval()
    curves = [f"effects({name!r})" for name in quantities.curve_names(context)]
    table = without_curves(fit, interval)
    if set(table["rests_on"]) == {"data"}:
        table = table.drop(columns="rests_on")
    table = cut_short(fit, noted(table, []))
    return "\n".join(
        [
            *description(fit),
            "\nIdentification",
            *(wrapped(note, "  ") for note in context.assumptions()),
            "",
            table.to_string(index=False, float_format="{:.4g}".format, formatters=FORMATS),
            *map(wrapped, fit.notes(interval)),
            *([f"Curves: {', '.join(curves)}"] if curves else []),
            "",
            *map(wrapped, fit.method.lines(context)),
        ]
    )
