"""The review page, where clinicians decide the links that wait. Unlike the console, it shows patient data."""
