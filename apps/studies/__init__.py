"""Experiments that put the solvers' masks and plans into models. See docs/experiments.md."""
