"""Aggregation of runs into result tables, and their output formats. Imports no torch."""
