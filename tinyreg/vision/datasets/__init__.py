"""Data sets of images, read from the folders that torchvision uses."""

import sys

from tinyreg.serialization import homes
from tinyreg.vision._missing import submodule_or_missing
from tinyreg.vision.datasets.cifar import CIFAR10, CIFAR100
from tinyreg.vision.datasets.fakedata import FakeData
from tinyreg.vision.datasets.folder import DatasetFolder, ImageFolder
from tinyreg.vision.datasets.mnist import EMNIST, KMNIST, MNIST, FashionMNIST
from tinyreg.vision.datasets.vision import StandardTransform, VisionDataset

__getattr__ = submodule_or_missing(__name__)
homes.publish(sys.modules[__name__])
