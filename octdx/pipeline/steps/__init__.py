"""plan -> images -> score -> assemble -> summarise -> publish. release.py has the last two."""
