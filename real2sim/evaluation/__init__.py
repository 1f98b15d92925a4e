"""Scores, baselines and the report page. Ground truth goes no further than this package."""
