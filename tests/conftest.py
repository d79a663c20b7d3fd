import pytest
import torch
from hypothesis import HealthCheck, Phase, settings

import tinyreg

# Seeded and quick. `--hypothesis-profile=thorough` searches much further.
settings.register_profile(
    "quick",
    max_examples=6,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=100)
settings.load_profile("quick")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _fresh_defaults():
    tinyreg.manual_seed(0)
    yield
    tinyreg.set_default_dtype(tinyreg.float32)
