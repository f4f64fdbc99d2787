"""Reads side tables, such as biometry, demographics and labels, and joins them to the scans."""
