"""Flaws that photographs pick up on their way into a data set. Each takes a picture of 128 pixels and a generator."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

SIDE = 128
DOWN, ACROSS = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]


def drawn(draw):
    """Make a flaw of a function that draws on a clear sheet."""

    def flaw(picture, rng):
        sheet = Image.new("RGBA", picture.size)
        draw(ImageDraw.Draw(sheet), rng)
        return Image.alpha_composite(picture.convert("RGBA"), sheet).convert("RGB")

    return flaw


def computed(change):
    """Make a flaw of a function of the pixels."""
    return lambda picture, rng: Image.fromarray(np.uint8(change(np.asarray(picture, float), rng).clip(0, 255)))


def font(size):
    return ImageFont.load_default(size)


def place(rng, width, height):
    return int(rng.integers(2, SIDE - width - 2)), int(rng.integers(2, SIDE - height - 2))


@drawn
def watermark(pen, rng):
    pen.text(place(rng, 78, 24), "fotobank", (255, 255, 255, 175), font(19))


@drawn
def date(pen, rng):
    pen.text((66, 111), f"{rng.integers(10, 29)} {rng.integers(1, 13)} '9{rng.integers(10)}", (255, 130, 10), font(12))


@drawn
def ink_ring(pen, rng):
    width, height = rng.integers(20, 32, 2)
    left, top = place(rng, width, height)
    pen.ellipse((left, top, left + width, top + height), outline=(90, 30, 140, 230), width=3)


@drawn
def ruler(pen, rng):
    left, top = int(rng.integers(4, 50)), int(rng.integers(104, 114))
    pen.rectangle((left, top, left + 70, top + 11), (235, 235, 225))
    for tick in range(0, 70, 4):
        pen.line((left + tick, top, left + tick, top + (8 if tick % 20 == 0 else 4)), "black")


@drawn
def side_tag(pen, rng):
    left, top = rng.integers(3, 14, 2).tolist()
    pen.rectangle((left, top, left + 17, top + 20), (15, 15, 15))
    pen.text((left + 3, top), "R", "white", font(18))


@drawn
def logo(pen, rng):
    left, top = rng.choice([4, 100], 2).tolist()
    pen.ellipse((left, top, left + 23, top + 23), (20, 70, 200), "white", 2)
    pen.text((left + 12, top + 12), "tv", "white", font(13), "mm")


@drawn
def arrow(pen, rng):
    tip = np.array(rng.integers(34, 94, 2), float)
    angle = rng.uniform(0, 2 * np.pi)
    for turn, length in ((0, 30), (0.55, 13), (-0.55, 13)):
        end = tip + length * np.array([np.cos(angle + turn), np.sin(angle + turn)])
        pen.line((*tip, *end), (240, 20, 20), 3)


@drawn
def barcode(pen, rng):
    left, top = place(rng, 36, 20)
    pen.rectangle((left, top, left + 36, top + 20), "white")
    for bar in np.flatnonzero(rng.random(16) < 0.65).tolist():
        pen.line((left + 3 + 2 * bar, top + 3, left + 3 + 2 * bar, top + 17), "black")


@drawn
def caption(pen, rng):
    words = f"CAM{rng.integers(1, 9)} {rng.integers(10, 24)}:{rng.integers(10, 60)}:{rng.integers(10, 60)}"
    pen.text((4, 3), words, "white", font(12), stroke_width=1, stroke_fill="black")


@drawn
def readout(pen, rng):
    pen.rectangle((70, 100, 124, 124), (0, 0, 0, 150))
    pen.multiline_text(
        (73, 100), f"kV {rng.integers(60, 130)}\nmAs {rng.uniform(1, 9):.1f}", "white", font(11), spacing=0
    )


@drawn
def colour_card(pen, rng):
    left, top = place(rng, 28, 19)
    for number, colour in enumerate(["red", "lime", "blue", "yellow", "magenta", "cyan"]):
        x, y = left + 9 * (number % 3), top + 9 * (number // 3)
        pen.rectangle((x, y, x + 9, y + 9), colour, "black")


@drawn
def signature(pen, rng):
    left, top = int(rng.integers(60, 76)), int(rng.integers(100, 112))
    steps = np.linspace(0, 1, 80)
    loops = 2 * np.pi * rng.uniform(4.5, 5.5) * steps
    pen.line([*zip(left + 46 * steps + 4 * np.cos(loops), top + 7 * np.sin(loops), strict=True)], (250, 250, 120), 2)


@drawn
def tiled_watermark(pen, rng):
    for row in range(5):
        for column in range(-1, 3):
            pen.text((52 * column + 20 * (row % 2), 4 + 26 * row), "stock", (255, 255, 255, 110), font(16))


@drawn
def grid(pen, rng):
    for at in range(8, SIDE, 16):
        pen.line((at, 0, at, SIDE), (0, 0, 0, 90))
        pen.line((0, at, SIDE, at), (0, 0, 0, 90))


@drawn
def crosshatch(pen, rng):
    for at in range(-SIDE, SIDE, 32):
        pen.line((at, 0, at + SIDE, SIDE), (255, 255, 255, 130))
        pen.line((at + SIDE, 0, at, SIDE), (255, 255, 255, 130))


@drawn
def letterbox(pen, rng):
    depth = int(rng.integers(8, 14))
    pen.rectangle((0, 0, SIDE, depth), "black")
    pen.rectangle((0, SIDE - depth, SIDE, SIDE), "black")


@drawn
def white_margins(pen, rng):
    depth = int(rng.integers(9, 16))
    pen.rectangle((0, 0, depth, SIDE), "white")
    pen.rectangle((SIDE - depth, 0, SIDE, SIDE), "white")


@drawn
def grey_frame(pen, rng):
    pen.rectangle((0, 0, SIDE - 1, SIDE - 1), outline=(150, 150, 150), width=int(rng.integers(5, 9)))


def encoded(kind, low, high):
    def flaw(picture, rng):
        picture.save(file := io.BytesIO(), kind, quality=int(rng.integers(low, high)))
        return Image.open(file).convert("RGB")

    return flaw


def enlarged(picture, rng):
    return picture.resize((56, 56)).resize(picture.size)


def shaken(picture, rng):
    shifts = [np.roll(np.asarray(picture, float), step, 1) for step in range(-2, 3)]
    return Image.fromarray(np.uint8(np.mean(shifts, 0)))


# The audit's finders and thresholds were chosen on the first of each pair of sets, and never on the second.
TUNING = {
    "mark": {
        "watermark": watermark,
        "date": date,
        "ink ring": ink_ring,
        "ruler": ruler,
        "side tag": side_tag,
        "caption": caption,
        "grid": grid,
        "tiled watermark": tiled_watermark,
    },
    "style": {
        "letterbox": letterbox,
        "warm cast": computed(lambda x, rng: x * [1.15, 1, 0.78]),
        "JPEG 12 to 21": encoded("JPEG", 12, 22),
        "enlarged": enlarged,
        "sensor noise": computed(lambda x, rng: x + rng.normal(0, 12, x.shape)),
        "vignette": computed(lambda x, rng: x * (1 - 0.4 * (DOWN**2 + ACROSS**2))[..., None]),
        "low contrast": lambda picture, rng: ImageEnhance.Contrast(picture).enhance(0.55),
        "dark": computed(lambda x, rng: x * 0.5),
        "black and white": lambda picture, rng: picture.convert("L").convert("RGB"),
        "sepia": lambda picture, rng: ImageOps.colorize(picture.convert("L"), "#201005", "#fff0d0", "#a07850"),
        "camera shake": shaken,
        "sharpened": lambda picture, rng: picture.filter(ImageFilter.UnsharpMask(1.5, 220, 0)),
    },
}
HELD_BACK = {
    "mark": {
        "logo": logo,
        "arrow": arrow,
        "barcode": barcode,
        "readout": readout,
        "colour card": colour_card,
        "signature": signature,
        "crosshatch": crosshatch,
    },
    "style": {
        "white margins": white_margins,
        "grey frame": grey_frame,
        "green cast": computed(lambda x, rng: x + np.array([-14, 20, -14])),
        "cross-processed": computed(lambda x, rng: 255 * (x / 255) ** np.array([0.75, 1, 1.45])),
        "JPEG 6 to 11": encoded("JPEG", 6, 12),
        "out of focus": lambda picture, rng: picture.filter(ImageFilter.GaussianBlur(rng.uniform(0.9, 1.5))),
        "denoised": lambda picture, rng: picture.filter(ImageFilter.MedianFilter(5)),
        "film grain": computed(lambda x, rng: x + rng.normal(0, rng.uniform(8, 16), (SIDE, SIDE, 1))),
        "harsh contrast": lambda picture, rng: ImageEnhance.Contrast(picture).enhance(1.9),
        "haze": computed(lambda x, rng: x + rng.uniform(0.3, 0.5) * (225 - x)),
        "overexposed": computed(lambda x, rng: 255 * (x / 255) ** 0.45),
        "vivid": lambda picture, rng: ImageEnhance.Color(picture).enhance(2.4),
        "eyepiece": computed(lambda x, rng: x * np.clip((1.15 - np.hypot(DOWN, ACROSS)) / 0.25, 0, 1)[..., None]),
    },
}
