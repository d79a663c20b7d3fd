"""Choosing regularizers and their strengths, and saying how sure the choice is."""

from tinyreg.selection.candidates import Candidate
from tinyreg.selection.selecting import select
from tinyreg.selection.study import Result, Study
