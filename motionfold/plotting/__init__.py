"""Figures. Importing any module of this package imports matplotlib."""

from matplotlib import rcParams

rcParams["text.parse_math"] = False  # Run and class names must not be parsed as mathtext.
