"""plan -> images -> score -> assemble -> release -> publish"""
