"""Clustering, regression and other optimisation."""
