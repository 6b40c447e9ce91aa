"""Audits of models that learned from real texts and tables with a known phrase, format or leaking column."""
