"""Verdicts in words, for figures and widgets alike."""


def verdict_words(verdict: str, presence: float) -> str:
    if verdict in ("raises", "lowers"):
        return f"{verdict}, by being {'present' if presence >= 0 else 'absent'}"
    return "within chance" if verdict == "within_null" else "not encoded here"
