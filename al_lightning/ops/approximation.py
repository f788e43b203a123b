"""The choice between an exact method and its approximation."""

import logging

_log = logging.getLogger("al_lightning")


def use_exact(exact: bool | None, rows: int, limit: int, approximation: str) -> bool:
    """Follow `exact` if it is given. Otherwise approximate above `limit` rows, and say so."""
    if rows <= limit if exact is None else exact:
        return True
    if exact is None:
        _log.warning(
            f"{rows:,} rows are more than {limit:,}, so {approximation}. Pass exact=True for the "
            "exact method, or exact=False to hide this note."
        )
    return False
