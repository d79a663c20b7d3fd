"""Reads any table as one matrix of numbers."""

from tinyreg.sklearn.reading.cells import is_missing
from tinyreg.sklearn.reading.readers import Categories, Words
from tinyreg.sklearn.reading.schema import Schema
from tinyreg.sklearn.reading.tables import as_table, names, take
