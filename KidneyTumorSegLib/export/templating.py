"""Rendering of the Jinja templates, with autoescaping so that user text stays text."""

from base64 import b64encode
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..rendering.colors import to_hex_color


def render_template(template_name: str, **context: object) -> str:
    """Render a template.

    Args:
        template_name: A file name in `export/templates/`.
        **context: The template's variables.

    Returns:
        The HTML page.
    """
    return _get_jinja_environment().get_template(template_name).render(context)


@cache
def _get_jinja_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__ or ""),
        autoescape=True,
        trim_blocks=True,
        undefined=StrictUndefined,
    )
    environment.filters |= {"base64": lambda data: b64encode(data).decode(), "hex": to_hex_color}
    return environment
