"""User-facing exceptions. Each message is one line that names the input and the cause."""


class KidneyTumorSegError(Exception):
    """Base class of the errors that are shown to the user without a traceback."""


class InputError(KidneyTumorSegError):
    """An invalid scan, mask, data set, model or argument.

    Attributes:
        source: The path or name of the input.
        cause: Why the input was rejected, on one line.
    """

    def __init__(self, source: object, cause: str) -> None:
        super().__init__(source, cause)
        self.source = str(source)
        self.cause = " ".join(cause.split())

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"


class ModelError(InputError):
    """A model directory that cannot be loaded."""


def format_failure(source: object, error: Exception) -> str:
    """Format any exception as a message that starts with the input that was being processed.

    Args:
        source: The path or name of that input.
        error: The exception, which may concern another file.

    Returns:
        A message of the form "source: cause".
    """
    if isinstance(error, InputError) and error.source.startswith(str(source)):
        return str(error)
    if isinstance(error, KidneyTumorSegError | OSError):
        return f"{source}: {error}"
    if isinstance(error, MemoryError):
        return f"{source}: out of memory"
    return " ".join(f"{source}: unexpected {type(error).__name__}: {error}".split())
