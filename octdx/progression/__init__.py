"""Who got worse: weighs each eye's change between visits against healthy ageing.

docs/methods/progression.md explains it.
"""
