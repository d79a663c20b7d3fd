"""One row per op, layer and loss. Each file here lists a family's `ROWS`."""

import importlib
import pkgutil

ROWS = [
    row
    for module in pkgutil.iter_modules(__path__)
    for row in importlib.import_module(f"{__name__}.{module.name}").ROWS
]
