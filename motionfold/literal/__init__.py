"""Unoptimized implementations of the models: the tests' reference and the benchmarks' baseline.

Each literal class has the same arguments and the same `state_dict` as its base class.
"""
