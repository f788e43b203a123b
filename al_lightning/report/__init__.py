"""Tables and plots of finished runs."""

from al_lightning.report.curves import Curves, curves_of, markdown_table, plot_curves

__all__ = ["Curves", "curves_of", "markdown_table", "plot_curves"]
