import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("SCM_REFERENCE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SCM_REFERENCE_DATA does not name the folder of public reference files")
    return Path(folder)


@pytest.fixture
def compilations():
    """A list that gains an item whenever XLA compiles anything. A card compiles for each size, so this is on the CPU."""
    import jax
    from jax import monitoring

    events = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            events.append(duration)

    monitoring.register_event_duration_secs_listener(listen)
    with jax.default_device(jax.devices("cpu")[0]):
        yield events
    monitoring.unregister_event_duration_listener(listen)
