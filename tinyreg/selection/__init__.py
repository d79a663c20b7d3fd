"""Choosing regularizers and their strengths, and saying how sure the choice is."""

from tinyreg.selection.ablation import Contribution
from tinyreg.selection.analysis.decomposition import (
    Decomposition,
    bias_variance,
    bias_variance_path,
)
from tinyreg.selection.analysis.diagnosis import Diagnosis, diagnose
from tinyreg.selection.analysis.sweeps import Path, Sweep, learning_curve, path
from tinyreg.selection.candidates import Candidate
from tinyreg.selection.scoring.temperature import apply_temperature
from tinyreg.selection.searching import Search, search
from tinyreg.selection.selecting import select
from tinyreg.selection.study import Result, Study
