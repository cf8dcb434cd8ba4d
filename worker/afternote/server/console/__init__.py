"""The operator's console: status, charts, failures, look-ups and the report."""
