"""Audits of models that learned from real texts and tables with a known phrase, format or leaking column.

Each model of the news is trained on 1,000 articles and audited on 1,000 others. The planted cases were written apart
from the finders. A column's `flipped` runs below the truth, because its swap gives the flaw to the other classes only
as often as the class has it, and its control takes it from some of the class's own rows.
"""
