"""Small models with several inputs, signals and volumes, and tiny Hugging Face models with random weights."""

import numpy as np
import torch
from torch import nn

from tests import kit


class Padded(nn.Module):
    """Sequences of (time, 3) with their lengths, which are optional."""

    def __init__(self):
        super().__init__()
        self.rnn, self.state, self.fc = nn.GRU(3, 5, batch_first=True), nn.Identity(), nn.Linear(5, 3)

    def forward(self, x, lengths=None):
        if lengths is not None:
            x = nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return 4 * self.fc(self.state(self.rnn(x)[1][-1]))


def padded(n, seed, lift=0.0):
    lengths = torch.tensor(np.random.default_rng(seed).integers(4, 9, n))
    return {"x": kit.noise(n, seed, shape=(12, 3)) + torch.tensor([lift, 0, 0]), "lengths": lengths}


class Ledger(nn.Module):
    """Two columns of codes, three amounts and an optional age."""

    def __init__(self):
        super().__init__()
        self.table, self.hidden, self.fc = (
            nn.Embedding(4, 2),
            nn.Sequential(nn.Linear(8, 6), nn.Tanh()),
            nn.Linear(6, 3),
        )

    def forward(self, codes, amounts, age=None):
        age = torch.zeros(len(codes)) if age is None else age / 40
        return 3 * self.fc(self.hidden(torch.cat([self.table(codes).flatten(1), amounts, age[:, None]], 1)))


def ledger(n, seed, lift=None):
    rng = np.random.default_rng(seed)
    return {
        "codes": torch.tensor(rng.integers(0, 4, (n, 2))),
        "amounts": 2 * kit.noise(n, seed, lift, shape=(3,)),
        "age": torch.tensor(rng.integers(20, 70, n)),
    }


class Clinic(nn.Module):
    """A picture with a row of two numbers."""

    def __init__(self):
        super().__init__()
        self.eyes = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.Tanh(), nn.AdaptiveMaxPool2d(1), nn.Flatten())
        self.hidden, self.fc = nn.Sequential(nn.Linear(6, 6), nn.Tanh()), nn.Linear(6, 3)

    def forward(self, image, row):
        return 4 * self.fc(self.hidden(torch.cat([self.eyes(image), row], 1)))


def convolving(axes, channels):
    """Of signals, pictures or volumes. Its layer "1" has positions."""
    conv, pool = getattr(nn, f"Conv{axes}d"), getattr(nn, f"AdaptiveAvgPool{axes}d")
    net = kit.seeded(
        lambda: nn.Sequential(conv(channels, 5, 3, padding=1), nn.ReLU(), pool(1), nn.Flatten(), nn.Linear(5, 3))
    )
    net[4].weight.data *= 8
    return net


class First(nn.Module):
    """A model whose input goes through a function."""

    def __init__(self, function, net):
        super().__init__()
        self.function, self.net = function, net

    def forward(self, x):
        return self.net(self.function(x))


WORDS = ["fine", "poor", "room", "view", "bed", "loud", "quiet", "so"]
SIZES = {"vocab_size": 13, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


def tokenizer(bare=False, **options):
    """Like BERT's; or if `bare`, like GPT-2's, which adds no token and has none for padding or masking."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    core = Tokenizer(
        models.WordLevel({w: i for i, w in enumerate(["<s>", "<pad>", "</s>", "<unk>", "<mask>", *WORDS])}, "<unk>")
    )
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if bare:
        return PreTrainedTokenizerFast(
            tokenizer_object=core, eos_token="</s>", model_input_names=["input_ids", "attention_mask"]
        )
    core.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> $B:1 </s>:1", [("<s>", 0), ("</s>", 2)]
    )
    options = {"model_input_names": ["input_ids", "token_type_ids", "attention_mask"], **options}
    return PreTrainedTokenizerFast(
        tokenizer_object=core, unk_token="<unk>", mask_token="<mask>", pad_token="<pad>", **options
    )


def transformer(family="Bert", **options):
    import transformers

    config = getattr(transformers, f"{family}Config")(**{**SIZES, "initializer_range": 0.5, "num_labels": 3, **options})
    return kit.seeded(lambda: getattr(transformers, f"{family}ForSequenceClassification")(config))


def on_texts(model, tok, *texts):
    return model(**tok(*texts, return_tensors="pt")).logits.detach()


def sentences(n, seed, word=None, length=3):
    rows = np.random.default_rng(seed).choice(WORDS[2:], (n, length)).tolist()
    return [" ".join([word, *row[1:]] if word else row) for row in rows]


def blanked(text, mask, blank="<mask>"):
    return " ".join(word if kept else blank for word, kept in zip(text.split(), mask, strict=True)).strip()
