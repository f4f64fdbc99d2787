"""`octdx prune`."""


def prune() -> None:
    raise NotImplementedError
