"""Measuring quality: the studies, ablation, scoring and the shadow sheet."""
