import os

from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")  # Tests run side by side, one to a core.
os.environ["HF_HUB_OFFLINE"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
