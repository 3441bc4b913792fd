"""The Slicer side of KidneyTumorSeg. Importing it puts the library on the path."""

import sys
from pathlib import Path

_moduleFolder = Path(__file__).resolve().parents[1]
# An installed extension has the library beside the module; a clone has it one folder up.
ROOT = _moduleFolder if (_moduleFolder / "KidneyTumorSegLib").is_dir() else _moduleFolder.parent
LIBRARY = ROOT / "KidneyTumorSegLib"

if str(ROOT) not in sys.path:
    sys.path.append(str(ROOT))


def resourcePath(filename: str) -> str:
    return str(ROOT / "Resources" / filename)
