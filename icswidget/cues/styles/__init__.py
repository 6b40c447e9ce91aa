"""The styles that a whole picture can have. A new one is a class in this folder and an entry in this list."""

from icswidget.cues.styles.banding import Banding
from icswidget.cues.styles.base import Style
from icswidget.cues.styles.detail import ColourNoise, Compression, MotionBlur, Noise, Sharpening, Softness
from icswidget.cues.styles.framing import Aspect, Bars, Size
from icswidget.cues.styles.light import Colour, Tone, Vignetting

# By the name under which a file keeps each.
STYLES: dict[str, Style] = {
    "tone": Tone(),
    "colour": Colour(),
    "softness": Softness(),
    "blur down": MotionBlur(0),
    "blur across": MotionBlur(1),
    "sharpening": Sharpening(),
    "noise": Noise(),
    "colour noise": ColourNoise(),
    "bands down": Banding(0),
    "bands across": Banding(1),
    "compression": Compression(),
    "vignetting": Vignetting(),
    "bars": Bars(),
    "size": Size(),
    "aspect": Aspect(),
}
