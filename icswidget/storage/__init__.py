"""Saved files: the container, a schema for each kind of file, and the migrations from earlier formats.

The `content` of a file is a record, whose fields are its schema. These are the records for each `kind`:

- "concept result" and "discovery": `ConceptRecord` in explaining/record.py.
- "audit": `AuditRecord` in auditing/records.py.
- "set of shortcuts": a `Shortcut` for each name, in repairing/shortcuts.py. A backdrop is the bytes of a JPEG file.
- "repair": `RepairRecord` in repairing/outcome.py.
- "check": `CheckRecord` in repairing/checking.py.
- "intervention result": `InterventionRecord` in effects/edits.py.
- "revel result": `MethodComparison` in comparing/result.py.
- "quiz result": `ScoredQuiz` in quizzing/scoring.py.
- "explainer": `SavedExplainer` in storage/explainer.py.

icswidget keeps CAVs at the precision of float32, in memory too. It does the same for a LIME or SHAP method with over a
million weights for one example. Both therefore take half the room in a file, and still open with exactly the same
values.

An explainer identifies its model by `weights`, an XXH3 hash of the module names, types and float32 values, and by a
`canary`. The canary is one test input, saved with its logits and some means of its preprocessed values. It is the first
concept's first item, with the columns that the model never gets left blank, or for pictures a generated one of that
size.

A table's column names may be text, numbers, tuples, dates, times, periods or intervals. Any other kind is refused.

A file is refused if it names an array twice, or would unpack to more than 32 MB plus 250 times its own size. That keeps
a small file from filling the memory.
"""
