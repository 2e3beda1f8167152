"""Exercises worked by hand: worked tables, worksheets, class sets, and checking a student's answers."""
