"""A specification file: a model, where its data are, and how to fit it."""

import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from apcstan.data import formula
from apcstan.data.columns import take
from apcstan.data.lexis import time_columns
from apcstan.data.sample import Data, design_columns
from apcstan.errors import ApcError
from apcstan.imputation.impute import impute, takes_model
from apcstan.io import toml
from apcstan.io.readers.polygons import read_neighbours
from apcstan.io.readers.read import read
from apcstan.spec.terms import AXES
from apcstan.spec.values import as_tuple, one_of
from apcstan.workflow.fits import Fit, MlFit, load
from apcstan.workflow.model import Model

SECTIONS = ("data", "impute", "fit", "sensitivity")
FIT_KEYS = ("seed", "chains", "draws", "engine", "method", "cores")
SWEEP_KEYS = ("priors", "terms", "cohort_widths", "assumptions")


@dataclass(frozen=True)
class Project:
    model: Model
    folder: Path  # that the data's paths are relative to
    sections: Mapping[str, Mapping[str, Any]]
    neighbour_files: tuple[Path, ...] = ()

    @classmethod
    def open(cls, path: Path) -> Project:
        try:
            return cls.parse(path.read_text("utf-8-sig"), path.name, path.parent)
        except OSError as error:
            raise ApcError(
                f"Can't open {path}: {error.strerror}. `apcstan init DATA` drafts a specification."
            ) from error
        except UnicodeDecodeError as error:
            raise ApcError(
                f"{path} is not a TOML specification saved as UTF-8. `apcstan init DATA` drafts one."
            ) from error

    @classmethod
    def parse(cls, text: str, name: str, folder: Path) -> Project:
        try:
            table = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise ApcError(
                f"{name} is not valid TOML: {error}. In Windows paths, use / or 'single quotes'."
            ) from error
        toml.check_keys(table, [*toml.MODEL_KEYS, *SECTIONS], name)
        sections = {section: table.pop(section, {}) for section in SECTIONS}
        for section, known in (
            ("fit", FIT_KEYS),
            ("sensitivity", SWEEP_KEYS),
            ("data", sections["data"]),
            ("impute", sections["impute"]),
        ):
            toml.check_keys(sections[section], known, f"[{section}]")
        files = []
        for grouping in toml.many(table.get("by", [])):
            if isinstance(grouping, dict) and isinstance(grouping.get("neighbours"), str):
                files.append(folder / Path(grouping["neighbours"]).expanduser())
                grouping["neighbours"] = read_neighbours(files[-1])
        model = toml.call(Model, toml.model_arguments(table, name), name)
        # A specification may come from anyone, and formulaic runs whatever Python a formula holds.
        formula.refuse_code(model.formula)
        return cls(model, folder, sections, tuple(files))

    @property
    def missing(self) -> str:
        """As `Model.fit` takes it."""
        chosen = self.sections["data"].get("missing", "raise")
        one_of("choice for missing", chosen, ("raise", "drop", "impute"))
        return "raise" if chosen == "impute" else str(chosen)

    @property
    def data_files(self) -> list[Path]:
        """The data file, or one for each imputed set."""
        return [self._located(path) for path in toml.many(self.sections["data"].get("path", []))]

    @property
    def files(self) -> list[Path]:
        """Every file that the specification names."""
        exposures = self.sections["data"].get("exposures")
        return [*self.data_files, *map(self._located, as_tuple(exposures)), *self.neighbour_files]

    def _located(self, path: object) -> Path:
        return self.folder / Path(str(path)).expanduser()

    def data(self, paths: Sequence[Path] = ()) -> Data:
        """The rows, or the imputed sets, from these files or else from those that the specification names."""
        options = {
            key: value for key, value in self.sections["data"].items() if key not in ("path", "missing")
        }
        if "exposures" in options:
            options["exposures"] = self._located(options["exposures"])
        paths = paths or self.data_files
        if not paths:
            raise ApcError('The specification names no data. Add [data] with path = "FILE".')
        frames = [matching_case(toml.call(read, options, "[data]", path), self.columns()) for path in paths]
        if self.sections["data"].get("missing") != "impute":
            return frames if len(frames) > 1 else frames[0]
        times = time_columns(self.model, frames[0].columns)
        settings = {"survey": times.get("period", "year"), "seed": 1, **self.sections["impute"]}
        if takes_model(settings):
            settings.setdefault("model", self.model)
        used = take(
            frames[0],
            [*self.columns(), *times.values(), settings["survey"], *toml.many(settings.get("columns", []))],
        )
        return toml.call(impute, settings, "[impute]", used)

    def columns(self) -> list[str]:
        model = self.model
        outcome, covariates = formula.inputs(formula.parse(model.formula))
        times = [curve.column for axis in AXES if (curve := getattr(model, axis)) and curve.column]
        return [*outcome, *covariates, *times, *model.other_columns, *design_columns(model)]

    def sweep(self) -> dict[str, Any]:
        """The arguments of `sensitivity` that [sensitivity] gives."""
        readers: toml.Makers = {
            "priors": toml.priors_from,
            "terms": lambda changes: toml.model_arguments(changes, "sensitivity.terms"),
            "assumptions": lambda value: [
                toml.made(toml.AFTER_FITTING, one, "sensitivity.assumptions") for one in toml.many(value)
            ],
            "cohort_widths": lambda width: width,
        }
        arguments: dict[str, Any] = {}
        for key, given in self.sections["sensitivity"].items():
            named = isinstance(given, Mapping)
            arguments[key] = (
                {name: readers[key](one) for name, one in given.items()}
                if named
                else [readers[key](one) for one in toml.many(given)]
            )
        changes = arguments.get("terms", [])
        for one in changes.values() if isinstance(changes, dict) else changes:
            formula.refuse_code(one.get("formula", self.model.formula))
        return arguments


def matching_case(frame: pd.DataFrame, wanted: Sequence[str]) -> pd.DataFrame:
    """Give a wanted name to the one column that differs from it only in letter case."""
    renames = {}
    for name in wanted:
        alike = [column for column in frame if str(column).casefold() == name.casefold()]
        if len(alike) == 1 and alike[0] not in wanted:
            renames[alike[0]] = name
    renamed = frame.rename(columns=renames)
    if suppressed := frame.attrs.get("suppressed"):
        renamed.attrs["suppressed"] = {renames.get(name, name): span for name, span in suppressed.items()}
    return renamed


def files_behind(saved: Path, source: Path | None) -> list[Path]:
    """A saved fit, and every file that its rows may come from: see `with_rows`."""
    saved = saved.expanduser()
    files = [saved]
    for path in filter(None, [source, saved.with_suffix(".toml")]):
        files.append(path)
        if path.suffix.lower() == ".toml":
            with suppress(ApcError):  # a faulty specification is reported when it is needed
                files += Project.open(path).files
    return files


def with_rows(saved: Path, source: Path | None) -> Fit | MlFit:
    """A saved fit with its rows: its own, or those of a data file, or of the specification beside it."""
    saved = saved.expanduser()
    fit, beside = load(saved), saved.with_suffix(".toml")
    source = source or (beside if beside.exists() and not fit.frames else None)
    if source is None:
        return fit
    is_specification = source.suffix.lower() == ".toml"
    return load(
        saved,
        Project.open(source).data() if is_specification else matching_case(read(source), fit.context.columns),
    )
