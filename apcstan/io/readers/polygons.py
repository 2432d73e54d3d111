"""Areas' outlines, or their neighbours, from a file."""

from pathlib import Path
from typing import Any

from apcstan.errors import ApcError
from apcstan.io.readers.read import read

OUTLINES = (".geojson", ".json", ".gpkg", ".shp", ".fgb")


def read_neighbours(path: Path) -> Any:
    """What `apc.pooled` takes as neighbours: polygons, or else a table of pairs."""
    return read_polygons(path) if path.suffix.lower() in OUTLINES else read(path)


def read_polygons(path: Path) -> Any:
    try:
        import geopandas
    except ImportError as error:
        raise ApcError('Polygons need the maps extra: pip install "apcstan[maps]"') from error
    path = path.expanduser()
    if not path.is_file():  # GDAL would also take an address, and fetch it
        raise ApcError(f"Can't open {path}: there is no such file.")
    try:
        return geopandas.read_file(path.resolve())
    except RuntimeError as error:
        raise ApcError(f"Can't read polygons from {path}: {error}") from error
