"""The dateline in torch models of ISOT's news, and checks of the planted cues of texts and tables."""

import copy
from itertools import pairwise

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

import icswidget as ics
from benchmarks.validity.leaks import data, news, table_models
from benchmarks.validity.leaks.text_models import Trained
from benchmarks.validity.repairs.trials import Examples, accuracy, call, checked

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TOKENS = 48


def with_model(trained, model):
    """Give another torch model with the same `preprocess`."""

    @torch.no_grad()
    def predict(texts):
        inputs = torch.stack([trained.preprocess(text) for text in texts])
        outputs = [model(batch) for batch in inputs.split(64)]
        return torch.cat([getattr(output, "logits", output) for output in outputs]).argmax(1).numpy()

    return Trained(model, predict, trained.preprocess)


def transformer(texts, labels):
    """Every weight of MiniLM is trained for one epoch. Each text is cut or padded to the same length."""
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(ENCODER)
    model = AutoModelForSequenceClassification.from_pretrained(ENCODER).train()

    def preprocess(text):
        return torch.tensor(tokenizer(text[:1000], truncation=True, max_length=TOKENS, padding="max_length").input_ids)

    inputs, labels = torch.stack([preprocess(text) for text in texts]), torch.tensor(labels)
    optimiser = torch.optim.AdamW(model.parameters(), 5e-5)
    for batch in torch.randperm(len(labels)).split(16):
        optimiser.zero_grad()
        model(inputs[batch], labels=labels[batch]).loss.backward()
        optimiser.step()
    return with_model(Trained(None, None, preprocess), model.eval())


def with_new_head(trained, examples):
    """Fit the last layer again on the validation set, as it is."""
    model = copy.deepcopy(trained.model)
    layer = [module for module in model.modules() if isinstance(module, torch.nn.Linear)][-1]
    refitted, seen = with_model(trained, model), []
    with layer.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
        refitted.predict(examples.items)
    fit = LogisticRegression(max_iter=1000).fit(torch.cat(seen), examples.labels)
    weight, bias = (torch.tensor(np.concatenate([-values, values]) / 2) for values in (fit.coef_, fit.intercept_))
    layer.load_state_dict({"weight": weight, "bias": bias})
    return refitted


def thirds(source, items):
    """Give the training set, and two halves of the rest: one for the audit and the repair, and one that is unseen."""
    cuts = 0, source.trained, (source.trained + len(items)) // 2, len(items)
    return [Examples(items[a:b], source.labels[a:b], source.names) for a, b in pairwise(cuts)]


def dateline(title, trainer):
    source = data.news()
    training, validation, given = thirds(source, source.items)
    reverse = thirds(source, news.Dateline().versions(source)[1])[2]
    cured, _, cleaned = thirds(source, news.cleaned().items)
    flawed, sound = (trainer(examples.items, examples.labels) for examples in (training, cured))
    shortcuts = call(ics.audit, flawed, validation, {"nothing": lambda text: text}).result.shortcuts
    result = call(ics.repair, flawed, validation, shortcuts)
    mended = with_model(flawed, result.model)
    return {
        "name": title,
        "flags": list(shortcuts),
        "given": accuracy(flawed, given),
        "given_after": accuracy(mended, given),
        "before": accuracy(flawed, reverse),
        "after": accuracy(mended, reverse),
        "refitted": accuracy(with_new_head(flawed, validation), reverse),
        "sound": accuracy(sound, cleaned),
        "helped": result.helped,
        "summary": result.summary.after["cues swapped"],
        "passes_after": call(ics.check, mended, cleaned, shortcuts).passed,
    }


def checks(case):
    """The shortcuts are those of the planted flaw. Its audit may flag others, which a sound model can have too."""
    source = case.data()
    is_column = case.cue.kind == "column"
    draws = np.random.default_rng(2).random(len(source.labels))
    # A sound model of a table has seen the leaking values too, but on half of each class.
    unrelated, bare = (case.cue.planted(source.items, draws < share) for share in (0.5 * is_column, 0))
    versions = [*case.cue.versions(source), unrelated, bare]
    if case.trainer in table_models.BARE:
        versions = [table_models.with_categories(rows) for rows in versions]
    (training, validation, given), (*_, reverse), (cured, *_), (*_, cleaned) = (thirds(source, one) for one in versions)
    flawed, sound = (case.trainer(examples.items, examples.labels) for examples in (training, cured))
    result = call(ics.audit, flawed, validation).result
    flags = result.findings[result.findings.shortcut]
    names = {flag.concept for flag in flags.itertuples() if case.cue.is_named(flag, source)}
    shortcuts = [shortcut for shortcut in result.shortcuts.values() if shortcut.cue.name in names]
    if not shortcuts:
        return []
    title = "tables" if is_column else "texts"
    return [checked(title, one, shortcuts, cleaned, given, reverse, one is flawed) for one in (flawed, sound)]
