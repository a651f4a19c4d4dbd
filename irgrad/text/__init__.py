"""Standard data sets of words."""

from irgrad.text import datasets
from irgrad.text.datasets import WMT14, Movielens

__all__ = ["WMT14", "Movielens", "datasets"]
