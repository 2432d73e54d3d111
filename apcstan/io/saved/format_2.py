"""Upgrade the description of a fit that was saved in format 2."""

from typing import Any


def upgraded(saved: dict[str, Any]) -> dict[str, Any]:
    """Format 3 only added keys, so each takes the value that says that there is nothing to add."""
    if "likelihood" in saved:
        saved["likelihood"] |= {"sources": [], "stream": 0}
    for sd in saved.get("sampling", {}).get("sds", []):
        sd["partner"] = None
    return saved | {
        "groups": {"tiers": [], "unsettled": None, "populations": None, "failures": []},
        "parts": [],
    }
