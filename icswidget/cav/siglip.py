"""Match pictures with words by SigLIP. No other module imports transformers, and this does only when it scores."""

import importlib.util
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

import torch
from PIL import Image

from icswidget.data.dataset import Dataset
from icswidget.data.samples import chunks
from icswidget.models.module_copy import plain_torch
from icswidget.support.cache import Cache
from icswidget.support.progress import track
from icswidget.support.randomness import borrowed_generators
from icswidget.support.statistics import Array

DEFAULT_ENCODER = "google/siglip-base-patch16-224"
MISSING = 'Phrases and suggested names need transformers. Install it with: pip install "icswidget[phrases]"'
_BATCH = 8


def is_installed() -> bool:
    return importlib.util.find_spec("transformers") is not None


def caption(phrase: str) -> str:
    return f"a photo of {phrase}."


class Siglip:
    """Scores pictures against texts. It remembers each one's vector, so a second phrase on a pool is quick."""

    def __init__(self, model: Any, tokenizer: Any, processor: Any) -> None:
        self._model = model
        self._tokenizer = tokenizer
        self._processor = processor
        self._vectors: Cache[torch.Tensor] = Cache(128 * 2**20)

    def log_odds(self, pictures: Dataset, texts: Sequence[str], progress: bool) -> Array:
        """Give the log-odds that each text is the picture's caption, as (pictures, texts)."""

        def of_pictures(indices: list[int]) -> torch.Tensor:
            loaded: list[Image.Image] = [pictures.load(index) for index in indices]
            return self._model.vision_model(**self._processor(images=loaded, return_tensors="pt")).pooler_output

        def of_texts(indices: list[int]) -> torch.Tensor:
            # It was trained on lower case, padded to one length and with no mask.
            length = self._model.config.text_config.max_position_embeddings
            ids = self._tokenizer([texts[i].lower() for i in indices], padding="max_length", max_length=length)
            if max(map(len, ids["input_ids"])) > length:
                raise ValueError(f"A phrase may have {length} tokens at most. Shorten it to a few words.")
            return self._model.text_model(input_ids=torch.tensor(ids["input_ids"], device="cpu")).pooler_output

        with plain_torch(), torch.device("cpu"):
            words = self._encoded(texts, of_texts, "Reading the words", progress)
            keys = [pictures.key(index) for index in range(len(pictures))]
            images = self._encoded(keys, of_pictures, f"Looking through {pictures.title}", progress)
            return (images @ words.T * self._model.logit_scale.exp() + self._model.logit_bias).double().numpy()

    def _encoded(
        self, keys: Sequence[Hashable], encode: Callable[[list[int]], torch.Tensor], label: str, progress: bool
    ) -> torch.Tensor:
        cached = {key: self._vectors.get(key) for key in keys}
        vectors = {key: vector for key, vector in cached.items() if vector is not None}
        todo = list({key: index for index, key in enumerate(keys) if key not in vectors}.values())
        with track(label, len(todo), progress and bool(todo)) as advance:
            for part in chunks(len(todo), _BATCH):
                indices = todo[part.start : part.stop]
                for index, vector in zip(indices, torch.nn.functional.normalize(encode(indices)), strict=True):
                    vectors[keys[index]] = vector
                    self._vectors.put(keys[index], vector, 500 + vector.nbytes)
                advance(len(indices))
        return torch.stack([vectors[key] for key in keys])


@lru_cache(maxsize=1)
def siglip(name: str) -> Siglip:
    """Load a model from huggingface.co, or from a folder that holds one."""
    with track(f"Loading {name}", 0, False), borrowed_generators(0):
        try:
            import transformers
        except ImportError as error:
            raise ImportError(MISSING) from error
        try:
            if not transformers.AutoConfig.from_pretrained(name).model_type.startswith("siglip"):
                raise TypeError(f"encoder={name!r} is no SigLIP model. Name one, such as {DEFAULT_ENCODER!r}.")
            tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            processor = transformers.AutoImageProcessor.from_pretrained(name)
            with plain_torch(), torch.device("cpu"):
                return Siglip(transformers.AutoModel.from_pretrained(name).float().eval(), tokenizer, processor)
        except ImportError as error:
            raise ImportError(f"{MISSING} ({' '.join(str(error).split())[:150]})") from error
        except OSError as error:
            raise ValueError(
                f"The encoder {name!r} could not be read, or fetched from huggingface.co. Check its name and the "
                "connection, or pass a folder that holds it as encoder=."
            ) from error
