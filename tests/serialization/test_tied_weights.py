import subprocess
import sys

import safetensors.torch
import torch

import tinyreg
from tests.serialization.test_pytorch_files import network
from tinyreg import nn

SCRIPT = """
import torch
from safetensors.torch import load_file, load_model, save_file, save_model
from torch import nn

class Tied(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh(), nn.Linear(3, 3))
        self[3].weight = self[0].weight

assert load_model(model := Tied(), "theirs.safetensors") == ([], [])
torch.save(model, "whole.pt")
save_model(torch.load("whole.pt", weights_only=False), "ours.safetensors")
save_file({"turned": load_file("ours.safetensors")["0.weight"].T}, "flat.safetensors")
"""


def test_a_tied_weight_that_was_stored_once_gets_all_its_names(tmp_path):
    safetensors.torch.save_model(theirs := network(torch.nn), tmp_path / "a", {"note": "text"})
    (ours := network(nn)).load_state_dict(tinyreg.load(tmp_path / "a"))
    assert ours[3].weight.tolist() == theirs[0].weight.tolist()


def test_a_script_moves_tied_weights_both_ways(tmp_path):
    safetensors.torch.save_model(first := network(torch.nn), tmp_path / "theirs.safetensors")
    (tmp_path / "script.py").write_text(SCRIPT)
    subprocess.run([sys.executable, "-m", "tinyreg", "script.py"], cwd=tmp_path, check=True)
    safetensors.torch.load_model(second := network(torch.nn), tmp_path / "ours.safetensors")
    torch.testing.assert_close(second.state_dict(), first.state_dict())
    turned = safetensors.torch.load_file(tmp_path / "flat.safetensors")["turned"]
    assert torch.equal(turned, first[0].weight.T)
