"""Importing shap, which is slow, when it is first needed."""

import importlib
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any


@cache
def import_shap() -> Any:
    """On a thread of its own. shap keeps the errors of its optional imports for good, and their tracebacks hold every
    frame that led to the import. Those would hold the user's model."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(importlib.import_module, "shap").result()
