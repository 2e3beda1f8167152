"""Internationalization: message catalogs, number formatting and Unicode handling."""
