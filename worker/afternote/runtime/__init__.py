"""Processes and loops: the supervisor, the Celery tasks, and the analysis, delivery and schedule stages."""
