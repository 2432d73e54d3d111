"""Writing a replication bundle."""

import json
import platform
import zipfile
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import tomli_w

from apcstan.errors import ApcError, listed
from apcstan.estimands.fitted import FittedModel
from apcstan.estimands.public import to_write
from apcstan.files import atomic
from apcstan.io import toml
from apcstan.workflow.fits import Fit, Result

FORMAT = 3
PACKAGES = ("apcstan", "numpy", "scipy", "pandas", "formulaic")


def bundle(
    fit: Result, path: str | Path, *, sections: Mapping[str, Any] | None = None, rows: bool = False
) -> None:
    """Write a ZIP file with the specification, Stan program, seed, versions, data hash and results.

    It holds no rows. `apcstan reproduce` reruns it on the data, and its model.toml is a specification.

    Args:
        sections: The [data] and [impute] tables that say how the data were read.
        rows: Whether the results include the levels and effects of private terms.
    """
    if fit.failures:
        raise ApcError(
            f"These groups failed: {listed(fit.failures)}. Leave out their rows, and fit again to bundle."
        )
    fit = to_write(fit, rows)
    context = fit.context
    specification = toml.as_table(context.spec) | {
        name: dict(table) for name, table in (sections or {}).items() if table
    }
    reading = {key: value for key, value in specification.get("data", {}).items() if key != "path"}
    if "exposures" in reading:  # a folder's name says nothing to others, and may say too much
        reading["exposures"] = Path(reading["exposures"]).name
    specification["data"] = {"missing": "drop" if context.dropped else "raise"} | reading
    versions = {"python": platform.python_version(), **{name: metadata.version(name) for name in PACKAGES}}
    members = {}
    if isinstance(fit, Fit):
        chains, draws = fit.posterior.effects.shape[:2]
        specification["fit"] = {
            "seed": fit.provenance.seed,
            "chains": chains // context.sets,
            "draws": draws,
            **fit.provenance.settings,
        }
        members["model.stan"], versions = fit.provenance.stan_code, versions | fit.provenance.versions
    else:
        specification.pop("fit", None)
    summary = fit.summary()
    manifest = {
        "format": FORMAT,
        "mle": None if isinstance(fit, Fit) else {"quasi": _was_forced(fit)},
        "rows": context.rows,
        "data_sha256": context.data_hashes,
        "withheld": context.layout.withheld,
        "versions": versions,
        "notes": summary.notes,
        "results": json.loads(summary.to_json(orient="records", double_precision=15, default_handler=str)),
    }
    members |= {
        "model.toml": tomli_w.dumps(specification),
        "manifest.json": json.dumps(manifest, indent=1),
        "results.txt": f"{fit!r}\n",
    }
    with atomic(path) as temporary, zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)


def _was_forced(fit: FittedModel) -> bool:
    """Whether it took quasi=True to give this fit's scale, which the model would not have chosen by itself."""
    if fit.parts:
        return any(map(_was_forced, fit.parts))
    found, scale = fit.context.dispersion, getattr(fit.method, "dispersion", None)
    is_chosen = (
        found
        and scale == found.scale
        and found.is_significant
        and fit.context.spec.overdispersion is not False
    )
    return scale is not None and not is_chosen
