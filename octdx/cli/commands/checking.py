"""`octdx check`."""


def check() -> None:
    raise NotImplementedError
