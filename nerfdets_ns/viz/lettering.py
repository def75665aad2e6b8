"""Text in any script that a font on this computer can draw. OpenCV's own font is ASCII only."""

import subprocess
from contextlib import suppress
from functools import lru_cache

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageDraw, ImageFont

# For Windows and macOS, which have no fontconfig. Pillow looks for these in the system's folders.
USUAL_FONTS = ("Arial Unicode.ttf", "arial.ttf", "msyh.ttc", "malgun.ttf", "Nirmala.ttf", "DejaVuSans.ttf")
NO_SUCH_CHARACTER = "\U0010ffff"
CAPITAL_SHARE = 0.73
"""Of a font's size, the height of its capitals."""


@lru_cache(maxsize=512)
def lettering(text: str, height: int, pad: int) -> UInt8[np.ndarray, "height width"] | None:
    """How much ink covers each pixel of a tag with capitals `height` high, or None if no font has all the letters."""
    if (file := _font_file("".join(sorted(set(text) - set(" .0123456789"))))) is None:
        return None
    font = ImageFont.truetype(file, round(height / CAPITAL_SHARE))
    tag = Image.new("L", (round(font.getlength(text)) + 2 * pad, height + 2 * pad))
    ImageDraw.Draw(tag).text((pad, pad + height), text, 255, font, anchor="ls")
    return np.asarray(tag)


@lru_cache(maxsize=512)
def _font_file(letters: str) -> str | None:
    for file in (*_fontconfig_match(letters), *USUAL_FONTS):
        with suppress(OSError):
            font = ImageFont.truetype(file, 16, layout_engine=ImageFont.Layout.BASIC)
            if _glyph(font, NO_SUCH_CHARACTER) not in (_glyph(font, letter) for letter in letters):
                return file
    return None


def _glyph(font: ImageFont.FreeTypeFont, letter: str) -> bytes:
    cell = Image.new("L", (48, 48))
    ImageDraw.Draw(cell).text((16, 16), letter, 255, font)
    return cell.tobytes()


def _fontconfig_match(letters: str) -> list[str]:
    pattern = "sans:charset=" + " ".join(f"{ord(letter):x}" for letter in letters)
    with suppress(OSError, subprocess.SubprocessError):
        return [subprocess.check_output(["fc-match", "--format=%{file}", pattern], text=True, timeout=10)]
    return []
