"""Tests of the whole system.

This file makes the folder win over a package named `tests` that some wheel has installed by
mistake, where the benchmark or the GPU kit imports the fixtures.
"""
