"""Draws the module's icon, and the phantom's thumbnail for Sample Data.

.venv/bin/python tools/make_icons.py
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from KidneyTumorSegLib.demo.phantom import create_phantom

ICON_DIRECTORY = Path(__file__).resolve().parents[1] / "Resources" / "Icons"


def draw_icon() -> None:
    icon = Image.new("RGBA", (512, 512))
    draw = ImageDraw.Draw(icon)
    draw.ellipse((90, 20, 400, 492), fill=(89, 191, 115))
    draw.ellipse((20, 185, 200, 327), fill=(0, 0, 0, 0))
    draw.ellipse((270, 250, 480, 460), fill=(242, 77, 51), outline="white", width=14)
    draw.line((305, 405, 445, 305), fill="white", width=18)
    icon.resize((128, 128), Image.Resampling.LANCZOS).save(ICON_DIRECTORY / "KidneyTumorSeg.png")


def draw_thumbnail() -> None:
    plane = create_phantom().scan.array[34]
    thumbnail = Image.fromarray(np.interp(plane, (-150, 250), (0, 255)).astype(np.uint8))
    thumbnail.resize((180, 130)).save(ICON_DIRECTORY / "Phantom.png")


if __name__ == "__main__":
    draw_icon()
    draw_thumbnail()
