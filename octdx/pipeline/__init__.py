"""plan -> score -> assemble -> summarise -> publish, and the fitting and simulating that come before."""
