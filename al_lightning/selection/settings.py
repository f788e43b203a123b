"""Settings that several selectors share."""

import math
from dataclasses import replace

from al_lightning.core.scan import Scan
from al_lightning.core.selector import Selector


def require_positive(selector: Selector, *names: str) -> None:
    """Refuse settings that are neither None nor finite and above zero."""
    for name in names:
        value = getattr(selector, name)
        if value is not None and not 0 < value < math.inf:
            raise ValueError(f"{type(selector).__name__} needs {name} above 0, not {value}.")


def tempered(scan: Scan, temperature: float) -> Scan:
    """The same scan with its logits divided by `temperature`."""
    return replace(scan, tensors={**scan.tensors, "logits": scan["logits"] / temperature})
