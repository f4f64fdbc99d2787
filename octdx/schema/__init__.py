"""Columns, stratifiers and tables, each declared once."""
