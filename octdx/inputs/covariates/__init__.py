"""Side tables, such as biometry, demographics and labels, and their join to the scans."""
