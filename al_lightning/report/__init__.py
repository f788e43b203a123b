"""Tables and plots of finished runs."""

from al_lightning.report.callback import Report
from al_lightning.report.curves import Curves, curves_of, markdown_table, plot_curves
from al_lightning.report.loss_estimation import plot_loss_estimation

__all__ = ["Curves", "Report", "curves_of", "markdown_table", "plot_curves", "plot_loss_estimation"]
