"""Datasets, samplers and `DataLoader`."""

from tinyreg import _absent
from tinyreg.utils.data._utils.collate import default_collate, default_convert
from tinyreg.utils.data.dataloader import DataLoader, get_worker_info
from tinyreg.utils.data.dataset import (
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    random_split,
)
from tinyreg.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

_absent.explain(__name__, file_per_class=True)
