"""Which areas are neighbours, as plain pairs of names, from an edge list or from polygons."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from apcstan.errors import ApcError, listed, suggestion

Edges = tuple[tuple[Any, Any], ...]  # an area with no neighbours is paired with itself


def as_edges(neighbours: Any, column: str) -> Edges:
    """From pairs, a two-column DataFrame, a dict of lists, or a GeoDataFrame that names its areas in `column`."""
    if neighbours is None:
        return ()
    if isinstance(neighbours, pd.DataFrame) and "geometry" in neighbours:
        neighbours = _touching(neighbours, column)
    elif isinstance(neighbours, pd.DataFrame):
        if neighbours.shape[1] != 2:
            raise ApcError(
                f"An edge list has two columns, an area and its neighbour, but this has {listed(neighbours.columns)}."
            )
        if neighbours.astype(str).isin([name for name in neighbours if isinstance(name, str)]).any(axis=None):
            raise ApcError(
                f"The edge list's header, {listed(neighbours.columns)}, names an area, so that pair would be lost. "
                "Add a first line that names the two columns."
            )
        neighbours = neighbours.astype(object).to_numpy().tolist()
    if isinstance(neighbours, Mapping):
        neighbours = [(area, other) for area, others in neighbours.items() for other in [*others] or [area]]
    is_list = isinstance(neighbours, Iterable) and not isinstance(neighbours, str)
    pairs = list(neighbours) if is_list else [neighbours]
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ApcError(
                f"neighbours= takes pairs of areas, a dict of each area's neighbours, or a GeoDataFrame, not {pair!r}."
            )
    edges = [(area, area if pd.isna(other) else other) for area, other in pairs if not pd.isna(area)]
    if not any(area != other for area, other in edges):
        raise ApcError(f"No two areas of {column!r} are neighbours. Leave out neighbours=, or check the map.")
    return tuple(dict.fromkeys((_plain(area), _plain(other)) for area, other in edges))


def _touching(polygons: pd.DataFrame, column: str) -> dict[Any, list[Any]]:
    """Areas are neighbours if they touch or overlap, as simplified outlines often do."""
    try:
        from libpysal.graph import Graph
    except ImportError as error:
        raise ApcError('Neighbours from polygons need the maps extra: pip install "apcstan[maps]"') from error
    graph = Graph.build_fuzzy_contiguity(by_area(polygons, column))
    return {area: list(others) for area, others in graph.neighbors.items()}


def by_area(polygons: Any, column: str) -> Any:
    """A GeoDataFrame with one row for each area, under its name."""
    if column not in polygons and polygons.index.name != column:
        raise ApcError(f"The polygons have no column {column!r}. {suggestion(column, polygons.columns)}")
    return polygons.dissolve(column) if column in polygons else polygons


def _plain(name: Any) -> Any:
    return name.item() if hasattr(name, "item") else name
