"""Tells tinyreg's own code from its users'."""


def is_ours(code: object) -> bool:
    """Whether a class or function was defined in tinyreg."""
    return str(getattr(code, "__module__", "")).startswith("tinyreg.")
