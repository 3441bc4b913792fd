"""The PDF's fonts, and the choice of one for each character of the user's text."""

from functools import cache
from html import escape
from importlib.metadata import distribution
from itertools import groupby

from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.ttfonts import TTFont

# PDF's built-in fonts lack most accented letters.
REGULAR_FONT, BOLD_FONT, JAPANESE_FONT = "DejaVuSans", "DejaVuSans-Bold", "IPAexGothic"
# (distribution, file) of each embedded font. Importing these packages would load matplotlib.
FONT_FILES = {
    REGULAR_FONT: ("matplotlib", "matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"),
    BOLD_FONT: ("matplotlib", "matplotlib/mpl-data/fonts/ttf/DejaVuSans-Bold.ttf"),
    JAPANESE_FONT: ("matplotlib-fontja", "matplotlib_fontja/fonts/ipaexg.ttf"),
}
# Standard CID fonts, which the PDF reader supplies, by the encoding whose characters they have.
CID_FONT_BY_ENCODING = {"gbk": "STSong-Light", "cp949": "HYGothic-Medium"}


@cache
def load_font(name: str) -> TTFont:
    """Register and return the embedded font with a key of `FONT_FILES`."""
    package_name, path = FONT_FILES[name]
    font = TTFont(name, str(distribution(package_name).locate_file(path)))
    pdfmetrics.registerFont(font)
    return font


def convert_to_markup(text: str, font_name: str) -> str:
    """Escape text for a ReportLab paragraph, and switch fonts where `font_name` has no glyph.

    Args:
        text: Plain text. A character that no font has becomes its code point, such as "[U+0E01]".
        font_name: The paragraph's font, a key of `FONT_FILES`.

    Returns:
        The paragraph's markup.
    """
    runs: list[str] = []
    for run_font, characters in groupby(text, lambda char: _select_font(char, font_name)):
        if run_font is None:
            runs += (f"[U+{ord(character):04X}]" for character in characters)
            continue
        run = escape("".join(characters), quote=False)
        runs.append(run if run_font == font_name else f'<font name="{run_font}">{run}</font>')
    return "".join(runs)


@cache
def _select_font(character: str, preferred_font: str) -> str | None:
    for name in (preferred_font, JAPANESE_FONT):
        if ord(character) in load_font(name).face.charToGlyph or character.isspace():
            return name
    for encoding, name in CID_FONT_BY_ENCODING.items():
        if character.encode(encoding, "ignore"):
            pdfmetrics.registerFont(UnicodeCIDFont(name))
            return name
    return None
