"""Checks on the arguments that users pass."""

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

from apcstan.errors import ApcError, suggestion


def finite(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ApcError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    if finite(name, value) <= 0:
        raise ApcError(f"{name} must be above zero, not {value!r}.")
    return float(value)


def moderate(name: str, value: Any) -> float:
    """Above zero, and moderate enough to be squared and inverted."""
    if not 1e-50 <= positive(name, value) <= 1e50:
        raise ApcError(f"{name} must lie between 1e-50 and 1e50, not {value!r}.")
    return float(value)


def probability(name: str, value: Any) -> float:
    if not 0 < finite(name, value) < 1:
        raise ApcError(f"{name} must lie between 0 and 1, such as 0.9, not {value!r}.")
    return float(value)


def whole(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ApcError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}.")
    return int(value)


def one_of(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in list(choices):
        raise ApcError(f"Unknown {name} {value!r}. {suggestion(value, choices)}")


def as_tuple(value: Any) -> tuple[Any, ...]:
    """None, one value or several, as a tuple."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
