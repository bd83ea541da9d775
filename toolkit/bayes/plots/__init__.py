"""Figures of a fit, its checks and its predictions."""
