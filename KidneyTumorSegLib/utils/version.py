"""The software version that is recorded in every result."""

from .. import __version__

# Increment this whenever a change to the code or to the bundled weights can alter a mask or a
# measurement. A batch segments an unedited result again if its recorded version differs.
PIPELINE_VERSION = 3


def get_software_version() -> str:
    """Return the release and the pipeline version, such as "0.5.0+pipeline.3"."""
    return f"{__version__}+pipeline.{PIPELINE_VERSION}"
