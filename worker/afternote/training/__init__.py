"""Fitting the models from labelled notes and Wikipedia."""
