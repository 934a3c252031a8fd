"""Tests of conditional independence, in batches."""
