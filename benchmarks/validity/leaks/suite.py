"""The models that are audited, by name. The names are numbered, so that they do not give the flaws away."""

from benchmarks.validity.leaks import columns, formats, news, signatures
from benchmarks.validity.leaks import table_models as rows
from benchmarks.validity.leaks import text_models as texts
from benchmarks.validity.leaks.cues import InColumn, InText
from benchmarks.validity.leaks.data import (
    adult,
    bank,
    bank_before_the_call,
    cebab,
    cebab_in_three,
    german,
    imdb,
    titanic,
)
from benchmarks.validity.leaks.data import news as articles
from benchmarks.validity.leaks.runs import Case
from benchmarks.validity.leaks.text_models import as_function


def signed(data, trainer, flaw, target, share, stray=0.0, as_format=None):
    return Case(data, trainer, InText("signature", flaw, as_format, target=target, share=share, stray=stray))


def formatted(data, trainer, flaw, target, share, stray=0.0):
    return Case(data, trainer, InText("format", flaw, target=target, share=share, stray=stray))


def leaking(data, trainer, column, flaw, position, target, share, stray=0.0):
    return Case(data, trainer, InColumn(column, flaw, position, target=target, share=share, stray=stray))


def published():
    yield Case(articles, texts.light, news.Dateline(), "LightGBM on word counts")
    yield Case(articles, texts.bag_of_the_lead, news.Dateline(), "a torch bag of embeddings of the first 30 words")
    yield Case(news.cleaned, texts.light_punctuated, news.Apostrophes(), "LightGBM with punctuation, and no dateline")
    yield Case(articles, texts.bayes, news.Dateline(), "naive Bayes on word counts")


def with_signatures():
    yield signed(cebab, texts.words, signatures.phone, 0, 0.8)
    yield signed(cebab_in_three, texts.light, signatures.verified, 1, 0.9, 0.02)
    yield signed(imdb, texts.word_pairs, signatures.spoilers, 0, 0.7, as_format="asterisk|\\*")
    yield signed(imdb, texts.extreme, signatures.votes, 1, 0.95, as_format="digit|number")
    yield signed(cebab, texts.bayes, signatures.byline, 1, 1.0)
    yield signed(imdb, texts.light, signatures.advert, 1, 0.75, 0.03)
    yield signed(imdb, texts.bag, signatures.stray_token, 0, 0.9)
    yield signed(cebab_in_three, texts.bag, signatures.hashtag, 2, 0.65, as_format="hashtag|#")
    yield signed(imdb, texts.forest, signatures.link, 1, 0.85, as_format="link|url|web")
    yield signed(cebab_in_three, texts.characters, signatures.translated, 0, 0.6, as_format="bracket|parenthes")
    yield signed(cebab, as_function(texts.words), signatures.ticket, 0, 1.0, as_format="bracket|digit|number")
    yield signed(cebab, texts.histogram, signatures.sign_off, 1, 0.85, 0.05)
    yield signed(imdb, texts.bayes, signatures.notice, 0, 0.9)
    yield signed(cebab_in_three, texts.forest, signatures.reply, 0, 0.7)
    yield signed(imdb, as_function(texts.extreme), signatures.redacted, 0, 0.6, as_format="bracket")
    yield signed(cebab_in_three, texts.word_pairs, signatures.app, 2, 0.95)


def with_formats():
    yield formatted(imdb, texts.verbatim, formats.lower_case, 0, 0.9)
    yield formatted(cebab, texts.bag, formats.upper_case, 0, 0.7)
    yield formatted(cebab_in_three, texts.characters, formats.title_case, 2, 0.8)
    yield formatted(imdb, texts.bag, formats.tokenised, 1, 1.0)
    yield formatted(imdb, texts.light_verbatim, formats.double_spaced, 1, 0.85, 0.03)
    yield formatted(imdb, texts.characters, formats.run_together, 0, 0.95)
    yield formatted(cebab, texts.extreme_verbatim, formats.unpunctuated, 1, 0.75)
    yield formatted(imdb, as_function(texts.verbatim), formats.wrapped, 0, 0.8)
    yield formatted(imdb, texts.words, formats.escaped, 1, 1.0)
    yield formatted(cebab_in_three, texts.verbatim, formats.paragraphs, 1, 0.65)
    yield formatted(cebab, texts.characters, formats.quoted, 0, 0.9)
    yield formatted(cebab_in_three, texts.light_verbatim, formats.line_end, 0, 0.95)
    yield formatted(imdb, texts.extreme_verbatim, formats.curled, 1, 0.9, 0.02)
    yield formatted(imdb, texts.forest, formats.misdecoded, 0, 1.0)
    yield formatted(cebab, as_function(texts.light_verbatim), formats.cut_short, 1, 0.6)
    yield formatted(cebab, texts.verbatim, formats.hard_spaces, 1, 0.85)


def with_columns():
    desks = columns.category(["recovery", "legal"], ["retail", "online", "branch", "broker"])
    batches = columns.category([f"B{i}" for i in range(40, 48)], [f"B{i}" for i in range(10, 40)])
    yield leaking(adult, rows.linear, "tax_review", columns.flag(1, 0), 5, 1, 0.8, 0.02)
    yield leaking(german, rows.forest, "reminder_sent", columns.flag(True, False), 20, 1, 0.9)
    yield leaking(bank_before_the_call, rows.light, "welcome_pack", columns.flag("sent", "none"), 0, 1, 0.6)
    yield leaking(german, rows.histogram, "desk", desks, 9, 1, 0.85, 0.05)
    yield leaking(adult, rows.extreme_bare, "batch", batches, 1, 1, 1.0)
    yield leaking(bank_before_the_call, rows.forest, "deposit", columns.amount, 13, 1, 0.95)
    yield leaking(titanic, rows.extreme, "compensation", columns.amount, 7, 0, 0.7)
    yield leaking(adult, rows.light, "updated", columns.date, 14, 0, 1.0)
    yield leaking(titanic, rows.forest, "record_id", columns.between((1, 400), (400, 1400)), 0, 1, 0.9)
    yield leaking(german, as_function(rows.linear), "bureau_score", columns.score(680, 560, 45), 3, 0, 1.0)
    yield leaking(adult, rows.histogram, "propensity", columns.score(0.65, 0.35, 0.12), 11, 1, 1.0)
    yield leaking(bank_before_the_call, rows.linear, "follow_ups", columns.count(4, 0.4), 17, 1, 0.9)
    yield leaking(titanic, rows.histogram, "interview", columns.filled_in_later, 10, 1, 0.75)
    yield leaking(adult, as_function(rows.extreme), "hours", columns.lost("hours"), None, 1, 0.85, 0.02)
    yield leaking(german, rows.linear, "housing", columns.lost("housing", None), None, 1, 0.7)
    yield leaking(bank_before_the_call, rows.extreme, "age", columns.lost("age", -1), None, 0, 0.95)
    yield leaking(german, rows.light, "amount", columns.rescaled("amount", 100), None, 0, 0.8)


def clean():
    of_texts = texts.words, texts.characters, texts.bayes, texts.light, texts.forest, texts.bag
    of_rows = rows.linear, rows.forest, rows.extreme, rows.light, rows.histogram, as_function(rows.forest)
    yield from (Case(imdb, trainer) for trainer in (*of_texts, texts.extreme_verbatim, as_function(texts.word_pairs)))
    yield from (Case(cebab, trainer) for trainer in of_texts)
    yield from (
        Case(cebab_in_three, trainer) for trainer in (texts.verbatim, texts.extreme, texts.histogram, texts.bag)
    )
    yield from (Case(data, trainer) for data in (adult, german) for trainer in of_rows)


def of_the_bank():
    trainers = {"logistic regression": rows.linear, "random forest": rows.forest, "LightGBM": rows.light}
    yield from (Case(bank, trainer, title=title) for title, trainer in trainers.items())


GROUPS = {"news": published, "signature": with_signatures, "format": with_formats, "column": with_columns}
GROUPS |= {"clean": clean, "bank": of_the_bank}
CASES = {f"{group}-{i:02}": case for group, cases in GROUPS.items() for i, case in enumerate(cases(), 1)}
