"""Tables and plots of finished runs."""

from typing import TYPE_CHECKING

from al_lightning.core.lazy import exports
from al_lightning.report.curves import Curves, curves_of, markdown_table, plot_curves

__all__ = ["Curves", "Report", "curves_of", "markdown_table", "plot_curves", "plot_loss_estimation"]

if TYPE_CHECKING:
    from al_lightning.report.callback import Report
    from al_lightning.report.loss_estimation import plot_loss_estimation
else:
    __getattr__ = exports(__name__, Report="callback", plot_loss_estimation="loss_estimation")
