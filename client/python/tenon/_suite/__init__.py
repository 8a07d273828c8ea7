"""Suites of checks, in the folders, settings and reports that `tenon check` has."""
