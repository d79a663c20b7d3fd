"""Turns a matrix of numbers into a network's inputs."""

from tinyreg.sklearn.encoding.encoders import PlainEncoder, RuleEncoder, TableEncoder
from tinyreg.sklearn.encoding.rules import Style
from tinyreg.sklearn.encoding.target_means import TargetMeans
