"""The five steps of a run: plan, score, assemble, summarise and publish. Each takes what the one before returned."""
