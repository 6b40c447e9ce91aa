"""How much a concept matters: effects, their measurement by edits, and the sentences that tell them."""
