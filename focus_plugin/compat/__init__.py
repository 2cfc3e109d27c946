"""Repairs to the upstream stack."""


def install() -> None:
    pass
