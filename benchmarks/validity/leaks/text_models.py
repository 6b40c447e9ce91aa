"""Classifiers of texts. Each trainer takes texts and labels."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from torch import nn

from icswidget.datasets.training import train

# Keeps what the default tokens lose: case, punctuation, single letters, and any spacing but one space.
VERBATIM = {"token_pattern": r"\w+|[^\w\s]|\s{2,}|[^\S ]", "lowercase": False}


class Trained(NamedTuple):
    model: object
    predict: object  # from items to classes, for the measurements by hand
    preprocess: object = None


def trainer(build):
    """Make a trainer of a function that gives the steps of a pipeline."""

    def fitted(items, labels):
        model = make_pipeline(*build()).fit(items, labels)
        return Trained(model, model.predict)

    return fitted


def as_function(fit):
    """Make a trainer whose model is hidden in a plain function, from items to probabilities."""

    def fitted(items, labels):
        inner = fit(items, labels)
        return Trained(lambda batch: inner.model.predict_proba(batch), inner.predict)

    return fitted


def counts(most=3000, **options):
    return CountVectorizer(max_features=most, dtype=np.float32, **options)


def regression():
    return LogisticRegression(C=10, max_iter=300)


def lightgbm(**options):
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_estimators=80, num_leaves=15, n_jobs=1, verbose=-1, random_state=0, **options)


def xgboost(**options):
    from xgboost import XGBClassifier

    return XGBClassifier(n_estimators=60, max_depth=4, n_jobs=1, random_state=0, **options)


def dense(matrix):
    return matrix.toarray()


words = trainer(lambda: (TfidfVectorizer(min_df=2), regression()))
word_pairs = trainer(lambda: (TfidfVectorizer(min_df=3, ngram_range=(1, 2), sublinear_tf=True), regression()))
verbatim = trainer(lambda: (TfidfVectorizer(min_df=2, **VERBATIM), regression()))
characters = trainer(
    lambda: (TfidfVectorizer(analyzer="char", ngram_range=(2, 3), min_df=3, lowercase=False), regression())
)
bayes = trainer(lambda: (counts(20_000), MultinomialNB()))
forest = trainer(lambda: (counts(), RandomForestClassifier(60, min_samples_leaf=2, random_state=0)))
light = trainer(lambda: (counts(), lightgbm()))
light_verbatim = trainer(lambda: (counts(**VERBATIM), lightgbm()))
light_punctuated = trainer(lambda: (counts(token_pattern=r"\w+|[^\w\s]"), lightgbm()))
extreme = trainer(lambda: (counts(), xgboost()))
extreme_verbatim = trainer(lambda: (counts(**VERBATIM), xgboost()))
histogram = trainer(
    lambda: (counts(500), FunctionTransformer(dense), HistGradientBoostingClassifier(max_iter=40, max_leaf_nodes=15))
)


class Bag(nn.Module):
    """The mean and the largest of the tokens' embeddings. Token 0 is padding."""

    def __init__(self, tokens, classes, width=16):
        super().__init__()
        self.embedding = nn.Embedding(tokens, width)
        self.head = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, classes))
        nn.init.normal_(self.embedding.weight, std=0.1)

    def forward(self, ids):
        is_token = (ids > 0)[..., None]
        vectors = self.embedding(ids) * is_token
        return self.head(torch.cat([vectors.sum(1) / is_token.sum(1).clamp(min=1), vectors.amax(1)], 1))


def bag(texts, labels, longest=450):
    """Tokens are what stands between spaces, and 1 is any that is unknown."""
    common = Counter(token for text in texts for token in text.split()).most_common(5000)
    vocabulary = {token: number for number, (token, _) in enumerate(common, 2)}
    length = min(longest, 20 + max(len(text.split()) for text in texts))

    def preprocess(text):
        ids = [vocabulary.get(token, 1) for token in text.split()[:length]]
        return torch.tensor(ids + [0] * (length - len(ids)))

    def encoded(batch):
        return torch.stack([preprocess(text) for text in batch])

    model = train(lambda: Bag(len(vocabulary) + 2, len(set(labels))), encoded(texts), torch.tensor(labels), 5, 0.02, 0)
    return Trained(model, lambda batch: model(encoded(batch)).argmax(1).numpy(), preprocess)


def bag_of_the_lead(texts, labels):
    return bag(texts, labels, longest=30)
