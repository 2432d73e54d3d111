"""The sentences that go with a result, each of a known kind."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Self

MOST_OF_GROUPS = 6  # notes that hold for only some groups


class Kind(StrEnum):
    INTERVAL = "interval"  # what the numbers and their intervals are
    METHOD = "method"  # how the fit was made, such as by weights or imputation
    WARNING = "warning"  # a reason not to rely on the numbers
    ASSUMED = "assumed"  # what the user chose to assume
    IDENTIFICATION = "identification"  # what settles something that the data leave free
    REMARK = "remark"  # anything else, such as units


class Note(str):
    """A sentence, which prints as any text does and can be picked out by its `kind`."""

    kind: Kind

    def __new__(cls, text: str, kind: Kind = Kind.REMARK) -> Self:
        note = super().__new__(cls, text)
        note.kind = kind
        return note


def as_notes(sentences: Iterable[str]) -> tuple[Note, ...]:
    """Each sentence once, in order. Plain text becomes a remark."""
    return tuple(one if isinstance(one, Note) else Note(one) for one in dict.fromkeys(sentences) if one)


def of_kind(sentences: Iterable[str], *kinds: Kind) -> list[Note]:
    return [note for note in as_notes(sentences) if note.kind in kinds]


def of_each_group(each: Sequence[tuple[Mapping[str, object], Iterable[str]]]) -> list[Note]:
    """From groups' labels and notes: those that all have, and then the first few others, with whose they are."""
    said_of: dict[Note, list[str]] = {}
    for labels, notes in each:
        for note in as_notes(notes):
            said_of.setdefault(note, []).append(" ".join(map(str, labels.values())))
    common = [note for note, names in said_of.items() if len(names) == len(each)]
    others = sorted(
        (note for note in said_of if note not in common), key=lambda note: note.kind != Kind.WARNING
    )
    named = []
    for note in others[:MOST_OF_GROUPS]:
        more = f" and {len(said_of[note]) - 3:,} more" if said_of[note][3:] else ""
        named.append(Note(f"{', '.join(said_of[note][:3])}{more}: {note}", note.kind))
    if left_out := others[MOST_OF_GROUPS:]:
        named.append(Note(f"{len(left_out):,} more notes on single groups are left out; see fit.group()."))
    return [*common, *named]
