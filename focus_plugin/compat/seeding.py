from ..engine.seeding import seed_all  # noqa: F401
