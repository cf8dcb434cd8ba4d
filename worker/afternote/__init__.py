"""Afternote puts the few right patient-education pages in the chart when a clinician signs a note."""

__version__ = "0.2.0"
