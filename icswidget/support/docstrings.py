"""Text that several public docstrings share, and the decorator that fills it in at import.

A docstring asks for shared text with a line that holds only names in braces, such as `{preprocess, seed}`. A name is
a paragraph, an argument or a group of arguments from this file. Where one argument has several meanings, a suffix
tells them apart: `{model.torch}` and `{model.any}` both describe `model`.
"""

import re
import textwrap
from collections.abc import Iterator
from typing import TypeVar

T = TypeVar("T")

PLACEHOLDER = re.compile(r"^( *)\{([a-z][\w., ]*)\}$", re.MULTILINE)
_WIDTH = 116

_PARAGRAPHS = {
    "about_effects": """
        A concept's effect is how far the class's probability falls when the concept is taken out of an example.""",
    "about_ics": """
        A concept that comes with items also gets concept activation vectors (CAVs). These are directions in a layer
        of the model that tell its items from negatives, which are items without the concept. Its Integrated Conceptual
        Sensitivity (ICS) says how far the output follows those directions on the way from a baseline to the example.
        The ICS is tested against a null, which is what CAVs score when they are fitted to shuffled labels. It is
        evidence that the model uses the concept, and not the change to expect without it.""",
    "about_revel": """
        LIME and SHAP split an example into features, remove some of them, and fit a linear model to how the classifier
        responds. Each such explanation is scored on the five metrics of the REVEL framework: local concordance, local
        fidelity, prescriptivity, conciseness and robustness. Higher is better for all five, and `revel.RevelResult`
        says what each one measures.""",
}

_ARGUMENTS = {
    # The model and its inputs.
    "model.torch": """
        The classifier, as a `torch.nn.Module` or a Hugging Face pipeline. TorchScript is refused. The model is not
        changed, and need not be in eval mode.""",
    "model.any": """
        The classifier. It can be a `torch.nn.Module`, a function of a batch, a Hugging Face pipeline, an ONNX Runtime
        session, a LightGBM or XGBoost booster, or a fitted classifier with `predict_proba`, such as scikit-learn's.""",
    "examples": """
        The inputs to explain. Give a folder or a file of pictures, a list of paths or PIL pictures, a list of
        sentences, an array or tensor with the batch first, a DataFrame, a `Dataset` or a `DataLoader`. For a model with
        several inputs, give a dict with a batch of each.""",
    "preprocess": """
        What turns one raw item, such as a picture or a sentence, into the model's input. Pass the transform, processor,
        tokenizer or function that you evaluate the model with; for several inputs, it can be a dict by input. Float
        arrays and tensors are normally taken as ready for the model, and need none.""",
    "class_names": """
        The names of the classes, as a list or a mapping from index to name. By default they are the model's own, if it
        carries any.""",
    "output": """
        How to read what the model returns: "logits", "probabilities", "multilabel" (independent labels) or "raw" (a
        regression). The default, "auto", works it out from the model, and asks you if it cannot.""",
    "modality": """
        What kind of input the model takes: "picture", "signal", "audio", "volume", "video", "table", or "scan" for
        pictures whose stored values must reach `preprocess` unchanged. For several inputs, pass a dict by input, in
        which "fixed" holds an input still. By default it is found by watching the model.""",
    # How the work is done.
    "seed": "The seed of every random choice, so that the same call gives the same result. The default is 0.",
    "batch_size": "How many inputs the model gets at once. By default it is chosen to suit the model and the device.",
    "precision": """
        With "auto", a long job may run its changed inputs in 16 bits, if the processor has fast instructions for that.
        They are checked against float32 as the job goes. "float32" turns this off.""",
    "precision.exact": 'Either "auto" or "float32". With both, every pass of this function is in float32.',
    "progress": "Whether to show progress bars, as is done by default.",
    "executor": """
        A `concurrent.futures.Executor` or a Dask `Client`, whose workers then run the model. By default all the work is
        done in this process.""",
    "cache_dir": """
        A folder in which to keep the model's activations, so that they need not be computed again after a restart. By
        default they are kept in memory only.""",
    "cache_gb": """
        The most that `cache_dir` may hold, in gigabytes; the default is 2. What was used longest ago goes first.""",
    # Fitting concepts.
    "concepts": """
        The concepts to test, as a mapping from each one's name to what defines it. That can be an edit (an `ics.Edit`
        or one of `ics.edits`), 20 to 50 items that show it (in any form that examples take), an `ics.Concept`, an
        `ics.Phrase`, or a concept from `ics.discover`. In place of the mapping, you can pass `ics.Annotations`, or a
        folder with a subfolder for each concept.""",
    "negatives": """
        Assorted items without the concepts, best 50 or more, in any form that examples take. A fifth of them makes the
        default baseline. The rest are set against each concept that has items and no negatives of its own.""",
    "layers": """
        The layers in which to look for the concepts, as a name or a module, or a list of them. `ics.list_layers` gives
        the names. The default is the representation that enters the model's final classifier.""",
    "pool": """
        With "mean", the default, a layer is averaged over its positions, so that a concept counts wherever it is. With
        "none" the position matters too, which needs inputs of one size and more items.""",
    "channel_axis": """
        The axis of a layer's activations that holds the channels, counting the batch axis, such as 1 or -1. By default
        it is found from the layers around it.""",
    "probe": """
        A scikit-learn linear classifier with which to fit the concept activation vectors (CAVs). The default is a
        logistic regression that fits all of a concept's CAVs at once. One of your own is fitted once for each CAV.
        Its inputs are centred and scaled to a mean squared norm of 1, so it needs weak regularisation. It may be a
        search, such as a `GridSearchCV` over an elastic net.""",
    "augment": """
        How many altered copies of each picture to fit the CAVs on as well. They are flipped and changed in
        contrast, brightness, hue and saturation, so they do not suit concepts about colour. The default is 0. Use
        them only if the model was trained with such changes.""",
    "bootstraps": """
        How many CAVs to fit for each concept, each on a resample of its items. A score is their mean, and its interval
        comes from their spread. The default is 100.""",
    "permutations": """
        How many CAVs to fit to shuffled labels for each real one. These make the null, which shows what a concept can
        score by chance. The default is 10.""",
    # Scoring.
    "target": """
        The class to explain, as an index or a name; "tabby" finds "tabby, tabby cat". By default it is the class that
        the model predicts most often for the examples.""",
    "versus": """
        A second class, to ask why the model chose the target and not that one. Every score is then of the target's
        probability among those two alone. By default the target is set against all other classes.""",
    "layer": """
        The layer at which to score, as a name or a module. By default it is the last of the explainer's `layers`. One
        that the explainer lacks is fitted, and is added to it if the call succeeds.""",
    "baseline": """
        What the ICS compares each example with; it has no bearing on effects. The default, "average_activation", is the
        mean activation of some negatives. "black", "white" and "noise" are such inputs, and "mean" and "median" are
        inputs made from negatives. "max_entropy" is the nearest activation at which all classes are equally likely.
        "concept_occluding", "concept_forgetting" and `ics.ConceptForgetting(strength)` move the example itself along
        the concept's direction. You can also pass inputs of your own, over which the scores are averaged.""",
    "steps": """
        How many steps to take from the baseline to an example when integrating the gradient, from 2 to 4,096. The
        default, "auto", adds steps until the error is at most 0.005 or 384 are reached.""",
    "shortcuts": """
        An audit's `result.shortcuts`, or a dict or a list of some of them. The dict may also hold your own edits, each
        an `ics.Edit`, one of `ics.edits` or a function of one item, which must leave the true class as it is.""",
    "labels": """
        The examples' true classes: an index or a name for each, or one for all. -1 or None means no label. It can also
        map the names of subfolders, of a dataset's classes or of files to classes. By default they are a dataset's own
        labels, or come from subfolders that are named for classes.""",
    "alpha": "The level at or below which a corrected p-value counts as significant. The default is 0.05.",
    "correction": """
        How p-values are corrected for the number of tests: "holm" (the default), "bonferroni", "bh"
        (Benjamini-Hochberg) or "none".""",
    # Comparing explanation methods.
    "methods": """
        The explanation methods to compare, as a list or a mapping from label to method. Choose among `revel.Lime()`,
        `revel.Shap()`, `revel.LeverageShap()`, `revel.RevelLime()` and `revel.RevelShap()`, or write a `revel.Method`.
        The default is the first two, labelled "LIME" and "SHAP".""",
    "features": """
        How to split an example into the features that the methods remove: `revel.Grid(n)`, `revel.Superpixels(n)`,
        `revel.Words()` or `revel.Columns()`. The default suits the kind of input, and is coarser for a large model.
        For pictures it is superpixels.""",
    "evaluations": """
        The budget of one explanation: how many masks, or choices of features to remove, it may try on the model. It
        must exceed the number of features. The default is 12.5 for each feature and at least 200, or for a larger
        model 8 for each feature and at least 100. A budget above 10,000 and above the number of possible masks is
        cut to the larger of the two.""",
    "fill": """
        What takes the place of a removed feature. By default, a picture or a volume gets a neutral grey and a
        signal gets 0, or each gets the mean of `background` if that is given. A table's columns are averaged over
        `background`, and a word becomes the mask token, or with none is dropped. "mean" is the mean of
        `background`, or else the input's own. "background" uses each item of `background` in turn and averages the
        logits, and "blur" blurs a picture. You can also give a number, a colour, a word or a whole input, or for
        several inputs a dict of these. A number is a grey level of a raw picture, from 0 to 255 or from 0.0 to 1.0,
        and otherwise the value itself. A column of categories takes its commonest value for the mean.""",
    "background": """
        Typical inputs, such as rows of the training data, from which the fill is made. Each one that is averaged
        costs a pass of the model for every mask. By default a table's are sampled down to 100 or fewer, and
        `fill="background"` uses them all, up to 1,000. If a sample was taken, `settings["sampled"]` gives its size.
        Texts cannot be averaged.""",
    "repeats": """
        How many times each method explains each example, with another seed each time. Robustness needs two or more, and
        the default is 5.""",
    "norm": """
        The norm in which the metrics measure distances, such as that between the model's probabilities and an
        explanation's. It is 1, 2 (the default) or "inf".""",
    "center": """
        Whether to subtract the mean over the classes from the logits, as is done by default. Without that, the signs of
        the weights depend on an offset that has no bearing on the probabilities.""",
    "leaf_k": """
        A number of features. If it is given, the four metrics of the LEAF framework are computed as well, with that
        many of the most important features. By default they are left out. Their columns are `leaf_concordance`,
        `leaf_fidelity`, `leaf_prescriptivity` and `leaf_reiteration`.""",
    "target.label": """
        For a multi-label model, the one label to explain, as an index or a name. By default it is the label that most
        often scores highest. Of any other model every class is explained, and this only names the class to set against
        `versus`, which by default is the one predicted for each example.""",
    "versus.each": """
        A second class, as an index or a name, to ask why the model chose its class and not that one. It can also be a
        list with a class for each example, such as the true labels. The maps, the attributions and the scores are then
        of the difference of the two logits, so a positive weight speaks for the first class and a negative one for
        `versus`. An example for which the two are the same, or whose label is None, is explained as usual.""",
    # The arguments of `revel.Method.explain`.
    "f": """
        The model as a function of masks. It maps an array (m, features), in which 1 keeps a feature and 0 removes it,
        to logits (m, classes).""",
    "features.count": "The number of features that the example is split into.",
    "evaluations.given": "The budget, which is how many masks the method may draw and pass to `f`.",
    "seed.given": "The seed from which all of the method's random choices must come.",
    # The methods of results.
    "path": """
        The file to write. If it exists, it is replaced once the new one is complete. A write-protected file is
        never replaced.""",
    "method": """
        The method, by its label, such as "SHAP", or as the object that was passed among `methods`.""",
    "target.attributed": """
        The class whose score is attributed, as an index or a name. With two classes the default is the second, and with
        more it is the one predicted most often. After `versus=`, it is each example's own, and any class is set against
        the example's versus. Leave it out for a multi-label model.""",
    "features.swept": """
        After a sweep, the features of the setting that you want, such as `revel.Grid(4)`. It is needed only if several
        were tried.""",
    "evaluations.swept": """
        After a sweep, the budget of the setting that you want. It is needed only if several were tried.""",
}

_GROUPS = {
    "model_options": "preprocess, class_names, output, modality",
    "probe_options": "pool, channel_axis, probe, augment, bootstraps, permutations",
    "fit_options": "model_options, probe_options, seed, batch_size, precision, progress, cache_dir, cache_gb",
    "score_options": "target, versus, baseline, steps, labels, alpha, correction, executor",
    "study_options": "fill, background, repeats, norm, center, leaf_k, model_options, label_options, run_options",
    "label_options": "target.label, versus.each",
    "run_options": "seed, batch_size, precision, executor, progress",
    "method_arguments": "f, features.count, evaluations.given, seed.given",
    "sweep_setting": "features.swept, evaluations.swept",
}


def with_shared_docs(documented: T) -> T:
    """Fill in the placeholders in the docstring of a function or a class, and return that same object."""
    if documented.__doc__:  # under `python -OO` there is none
        documented.__doc__ = PLACEHOLDER.sub(lambda line: "\n".join(_texts(line[2], line[1])), documented.__doc__)
    return documented


def shared_paragraphs() -> list[str]:
    """The paragraphs that several docstrings hold, each on one line. The reference gives them once."""
    return [" ".join(text.split()) for text in _PARAGRAPHS.values()]


def _texts(names: str, indent: str) -> Iterator[str]:
    for name in names.split(", "):
        if name in _GROUPS:
            yield from _texts(_GROUPS[name], indent)
        elif name in _PARAGRAPHS:
            yield _wrapped(_PARAGRAPHS[name], indent, indent)
        else:
            yield _wrapped(f"{name.partition('.')[0]}: {_ARGUMENTS[name]}", indent, indent + "    ")


def _wrapped(text: str, first: str, later: str) -> str:
    words = " ".join(text.split())
    return textwrap.fill(words, _WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)
