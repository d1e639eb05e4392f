"""The dashboard and the metrics. A package, so that its tests share one installation."""
