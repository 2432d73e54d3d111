"""A fit as one NetCDF file: a JSON description, and the arrays that it points to.

docs/format.md is the schema. Reading builds plain values and the classes that schema.py names, so a file
can't make anything run.
"""

import io
import json
from importlib import metadata
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
import pandas as pd

from apcstan.errors import ApcError
from apcstan.estimands.fitted import FittedModel
from apcstan.files import atomic
from apcstan.io.saved import format_1, format_2, schema

FORMAT = 3


def save(fit: FittedModel, path: str | Path, rows: bool) -> None:
    if rows and not fit.frames:
        raise ApcError("This fit was loaded without its rows. Load it with data= to save them.")
    arrays: dict[str, np.ndarray] = {}
    description = _as_json(schema.describe(fit, rows), "", arrays)
    arrays["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    # HDF5 can crash the process when a disk fills up, so it writes to memory.
    with h5netcdf.File(content := io.BytesIO(), "w") as file:
        file.attrs.update(apcstan_format=FORMAT, apcstan_version=metadata.version("apcstan"))
        for name, array in arrays.items():
            dimensions = tuple(f"{name}_axis_{axis}" for axis in range(array.ndim))
            file.dimensions.update(zip(dimensions, array.shape, strict=True))
            is_dense = np.count_nonzero(array) >= array.size / 2 and array.dtype.kind == "f"  # as draws are
            packing = None if is_dense else "gzip"
            file.create_variable(name, dimensions, data=array, compression=packing, fletcher32=True)
    with atomic(path) as temporary:
        temporary.write_bytes(content.getbuffer())


def read(path: str | Path) -> FittedModel:
    try:
        stream = Path(path).expanduser().open("rb")
    except OSError as error:
        raise ApcError(f"Can't open {path}: {error.strerror}.") from error
    try:
        with stream, h5netcdf.File(stream, "r") as file:
            version, written_by = int(file.attrs["apcstan_format"]), file.attrs["apcstan_version"]
            if version <= FORMAT:
                description = json.loads(file["description"][...].tobytes())
                if version == 1:
                    return format_1.upgraded(description, file)
                saved = _from_json(description, file)
                return schema.rebuild(format_2.upgraded(saved) if version == 2 else saved)
    except (OSError, KeyError, ValueError, TypeError, IndexError, RuntimeError, AttributeError) as error:
        raise ApcError(
            f"{path} is not a whole apcstan fit: it is cut short, damaged, or another kind of file."
        ) from error
    raise ApcError(
        f"{path} has format {version}, from apcstan {written_by}, and this release reads up to {FORMAT}. "
        "Upgrade apcstan."
    )


def _as_json(value: Any, path: str, arrays: dict[str, np.ndarray]) -> Any:
    """Each array goes into `arrays`, under its path in the description, such as "terms.3.effects"."""
    if isinstance(value, np.ndarray):
        if not value.size:
            return {"$empty": value.shape}
        arrays[path] = value.astype(np.uint8) if value.dtype == bool else value
        return {"$array": path}
    if isinstance(value, dict):
        return {key: _as_json(item, f"{path}.{key}".lstrip("."), arrays) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_as_json(item, f"{path}.{place}", arrays) for place, item in enumerate(value)]
    if isinstance(value, pd.Interval) and pd.api.types.is_number(value.left):
        return {"$interval": _as_json([value.left, value.right, value.closed], path, arrays)}
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | float | int | None) else str(value)


def _from_json(value: Any, file: h5netcdf.File) -> Any:
    match value:
        case list():
            return [_from_json(item, file) for item in value]
        case {"$array": str(name)}:
            return file[name][...]
        case {"$empty": list(shape)}:
            return np.zeros(0).reshape(shape)
        case {"$interval": list(ends)}:
            return pd.Interval(*ends)
        case dict():
            return {key: _from_json(item, file) for key, item in value.items()}
    return value
