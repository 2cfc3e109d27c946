from ..seeding import random_state_kept, seed_all  # noqa: F401
