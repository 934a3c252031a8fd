"""Lowers a system to a table of rows, and runs the table in one compiled program."""
