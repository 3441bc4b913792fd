"""Parsing of options whose value is a list of coordinates."""

import typer


def parse_coordinates(text: str, option: str, metavar: str) -> tuple[float, ...]:
    """Parse comma-separated numbers.

    Args:
        text: The option's value.
        option: Its name, for the error message.
        metavar: The expected format, such as "R,A,S", which gives the number of values.

    Returns:
        The numbers.

    Raises:
        typer.BadParameter: If `text` does not have that format.
    """
    try:
        pairs = zip(text.split(","), metavar.split(","), strict=True)
        return tuple(float(value) for value, _ in pairs)
    except ValueError:
        raise typer.BadParameter(f"expected {metavar}, got {text!r}", param_hint=option) from None
