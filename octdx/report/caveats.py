"""Said alike on a page, in the terminal and in Prefect. It imports nothing, so that `--help` stays quick."""

SIMULATED = "The data is simulated: these figures say nothing about real people."
