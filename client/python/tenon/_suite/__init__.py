"""Suites of checks and benchmarks, in the folders, settings and reports that the command has."""
