"""Error messages for a failed installation stage, selected by the stage's output."""

import re
from collections.abc import Sequence

from slicer.i18n import tr as _


def formatInstallationFailure(stage: str, lines: Sequence[str], usesNetwork: bool) -> str:
    """Returns the failed `stage`, advice for the user, and the last of its output `lines`."""
    summary = _("The installation failed at: {stage}.").format(stage=stage)
    return "\n".join(
        [f"{summary} {_selectTroubleshootingAdvice(' '.join(lines), usesNetwork)}", *lines[-4:]]
    )


def _selectTroubleshootingAdvice(output: str, usesNetwork: bool) -> str:
    def outputMatches(pattern: str) -> bool:
        return bool(re.search(pattern, output, re.IGNORECASE))

    # Windows localizes its error messages, so they are matched by error code.
    isPathTooLong = outputMatches(r"(os error|WinError) 206\b|too long|Long Path support")
    if isPathTooLong or (
        outputMatches(r"(os error|WinError) 3\b") and outputMatches(r"[A-Z]:\\[^`'\"]{250}")
    ):
        return _(
            "A path is too long for this system. Choose a short directory, such as C:\\kts, under"
            " More > Settings > Install location."
        )
    if outputMatches(r"msvcp140|vcruntime140|Visual C\+\+|DLL load failed|WinError 126\b"):
        return _(
            "A system library could not be loaded, most likely the C++ runtime. Install the"
            " Microsoft Visual C++ Redistributable (x64), then try again."
        )
    if outputMatches(r"No space left|(os error|WinError) 112\b"):
        return _("The disk is full. Free some space, or change More > Settings > Install location.")
    if outputMatches(r"invalid peer certificate|CERTIFICATE_VERIFY_FAILED"):
        return _(
            "A server's certificate is not trusted. Behind a proxy, have the proxy's certificate"
            " added to the system's, or name its file in the variable SSL_CERT_FILE."
        )
    if usesNetwork:
        return _(
            "Check the network, then try again. Without a network, select a directory under"
            " More > Settings > Existing environment."
        )
    return _("The packages were downloaded, but cannot be imported on this computer.")
