"""Text that replaces a missing value."""

DEFAULT_MISSING_REASON = "not measured"


def format_not_assessable(reason: str | None) -> str:
    """Return the text for a missing measurement, with `reason` in parentheses."""
    return f"not assessable ({reason or DEFAULT_MISSING_REASON})"


def format_side(side: str | None) -> str:
    """Return "left", "right", or "side unknown" for None."""
    return side or "side unknown"
