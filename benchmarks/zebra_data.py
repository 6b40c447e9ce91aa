"""The zebra experiment's pictures, which the reader supplies, and the pretrained models."""

import random

# The DTD pictures called striped that are neither animal hide nor a print of one (model-labelled).
PLAIN_STRIPES = {
    1,
    3,
    4,
    14,
    16,
    17,
    33,
    56,
    61,
    65,
    71,
    87,
    91,
    92,
    104,
    105,
    108,
    109,
    111,
    115,
    116,
    117,
    121,
    122,
    123,
    125,
}
CONCEPTS = ("striped", "horse", "dotted", "zigzagged")
VIT, DISTILBERT = "google/vit-base-patch16-224", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
STAGE_3, STAGE_4, POOLED = "resnet.encoder.stages.2", "resnet.encoder.stages.3", "resnet.pooler"


def shuffled(folder):
    files = sorted(folder.glob("*.jpg"))
    random.Random(0).shuffle(files)
    return files


def analysis(folder):
    """Four concepts of 50 pictures, 80 negatives and 20 zebras."""
    concepts = {name: shuffled(folder / "concepts" / name)[:50] for name in CONCEPTS}
    return concepts, shuffled(folder / "random")[:80], shuffled(folder / "examples/zebra")[:20]


def pretrained(name="microsoft/resnet-50"):
    from transformers import AutoImageProcessor, AutoModelForImageClassification
    from transformers.utils import logging

    logging.disable_progress_bar()
    return AutoModelForImageClassification.from_pretrained(name).eval(), AutoImageProcessor.from_pretrained(name)


def distilbert():
    from transformers import AutoModelForSequenceClassification, AutoTokenizer
    from transformers.utils import logging

    logging.disable_progress_bar()
    return AutoModelForSequenceClassification.from_pretrained(DISTILBERT), AutoTokenizer.from_pretrained(DISTILBERT)
