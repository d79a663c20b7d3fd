"""One row per op, layer and loss. Each family's file lists its `ROWS`."""

import importlib
import pkgutil

ROWS = [
    row
    for module in pkgutil.iter_modules(__path__)
    if module.name != "rows" and not module.name.startswith("test_")
    for row in importlib.import_module(f"{__name__}.{module.name}").ROWS
]
