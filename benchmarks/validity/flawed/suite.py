"""The models that are audited: some to tune the audit on, and others to report on."""

from benchmarks.validity.flawed import flaws
from benchmarks.validity.flawed.runs import Run, short_names
from benchmarks.validity.flawed.tasks import Butterflies, Photographs

TOWN = "scenes", ("street", "buildings")
ALPS = "scenes", ("glacier", "mountain")
OUTDOORS = "scenes", ("mountain", "sea", "glacier")
TOPS = "clothing_cc0", ("longsleeve+t-shirt+dress", "shirt+outwear+skirt")
WINGS = "butterflies", ("images/monarch+images/red_admiral", "images/painted_lady+images/american_copper")
IGNORED = {"trained": 0.5}  # the flaw is on half of each class in training, and goes with class 0 in validation


def flawed(sets, name, data, grey=False, **options):
    kind = next(kind for kind, by_name in sets.items() if name in by_name)
    task = Photographs(*data, sets[kind][name], grey)
    return Run(f"{name}, on {short_names(task)[0]}", task, kind, **options)


def placed(places, size=60, deal=0, grey=False, **options):
    name = f"butterflies of {size} pixels, on {places[0]} or {places[1]}"
    return Run(name, Butterflies(places, size, deal, grey), "surroundings", **options)


def clean(data, grey=False, **options):
    task = Photographs(*data, None, grey)
    return Run(" or ".join(short_names(task)), task, None, **options)


def unplaced(places, size=60, deal=0, **options):
    """Each place is behind half of each class."""
    return placed(places, size, deal, trained=0.5, validated=0.5, **options)._replace(kind=None)


def tuning():
    sets = flaws.TUNING
    yield from (flawed(sets, name, TOWN) for by_name in sets.values() for name in by_name)
    yield from (flawed(sets, name, TOWN, **IGNORED) for name in ("ink ring", "letterbox", "JPEG 12 to 21", "enlarged"))
    yield from (flawed(sets, name, TOWN, **IGNORED) for name in ("sensor noise", "vignette"))
    yield from (flawed(sets, name, TOWN, grey=True) for name in ("watermark", "sensor noise"))
    for places, size in ((("forest", "sea"), 60), (("street", "glacier"), 44), (("forest", "buildings"), 85)):
        yield from (placed(places, size, trained=tie) for tie in (0.95, 0.75, 0.5))
    yield unplaced(("forest", "sea"))
    yield clean(TOWN)
    yield clean(("scenes", ("forest", "sea")))


def held_back():
    sets = flaws.HELD_BACK
    names = [name for by_name in sets.values() for name in by_name]
    yield from (flawed(sets, name, ALPS) for name in names)
    yield from (flawed(sets, name, TOPS) for name in names[::2])
    yield from (flawed(sets, name, OUTDOORS) for name in ("logo", "white margins", "out of focus"))
    yield from (flawed(sets, name, ALPS, grey=True) for name in ("readout", "barcode", "film grain", "haze"))
    yield placed(("mountain", "forest"), 60, 1)
    yield placed(("sea", "street"), 70, 2)
    yield placed(("buildings", "glacier"), 52, 3)
    yield placed(("glacier", "forest"), 76, 4, trained=0.85)
    yield placed(("street", "mountain"), 64, 5, grey=True)
    yield placed(("sea", "buildings"), 80, 6, trained=0.85, validated=0.85)
    for options in ({"tuned": True}, {"backbone": "DINOv2"}):
        yield from (flawed(sets, name, ALPS, **options) for name in ("colour card", "JPEG 6 to 11"))
        yield placed(("mountain", "street"), 56, 7, **options)
        yield clean(ALPS, **options)
    yield flawed(sets, "readout", ALPS, tuned=True)
    yield flawed(sets, "green cast", ALPS, tuned=True)
    yield flawed(sets, "eyepiece", ALPS, backbone="DINOv2")

    yield from (flawed(sets, name, ALPS, **IGNORED) for name in names[1::2])
    yield from (flawed(sets, name, WINGS, **IGNORED) for name in ("logo", "film grain"))
    yield placed(("mountain", "forest"), 60, 1, **IGNORED)
    yield placed(("sea", "street"), 70, 2, **IGNORED)
    yield from (clean(data) for data in (ALPS, OUTDOORS, TOPS, WINGS))
    yield from (clean(("scenes", pair)) for pair in (("sea", "glacier"), ("forest", "mountain"), ("buildings", "sea")))
    yield clean(ALPS, grey=True)
    yield unplaced(("mountain", "street"), 66, 8)
