"""Who got worse: weighs each eye's change between visits against healthy ageing. docs/progression.md explains it."""
