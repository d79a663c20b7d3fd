import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch.utils.tensorboard
from matplotlib.figure import Figure
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data
from tensorboard.util.tensor_util import make_ndarray

import tinyreg
from tinyreg.utils.tensorboard import SummaryWriter


def read(folder):
    return EventAccumulator(str(folder)).Reload()


def log(library, writer):
    images = library.from_numpy(np.random.default_rng(0).random((10, 1, 4, 4), np.float32))
    figure = Figure((1, 1))
    figure.gca().plot([0, 2, 1])
    with writer:
        writer.add_scalar("loss", library.tensor([0.25], requires_grad=True), 3)
        writer.add_scalars("a/b", {"train": 1, "test": library.tensor(2.0)}, 4)
        writer.add_histogram("weights", images - 0.5, 1)
        writer.add_histogram("few", images, 1, bins=3)
        writer.add_image("one", images[0])
        writer.add_image("bytes", (images[:3, 0] * 99).byte().permute(1, 2, 0), dataformats="HWC")
        writer.add_images("many", images)
        writer.add_figure("figure", figure)
        writer.add_text("note", "größer")
        writer.add_pr_curve("pr", images[0].flatten() > 0.5, images[1].flatten())
        writer.add_hparams({"lr": 0.1, "kind": "sgd"}, {"score": 0.5}, run_name="trial")
        writer.add_embedding(images.flatten(1), list("abcdefghij"), images, 2)


def contents(folder):
    events, projected = read(folder), folder / "00002" / "default"
    images = [events.Images(tag)[0] for tag in ("one", "bytes", "many", "figure")]
    curves = {"": "loss", "a_b_train": "a/b", "a_b_test": "a/b", "trial": "score"}
    points = [read(folder / run).Scalars(tag)[0] for run, tag in curves.items()]
    start = read(folder / "trial").SummaryMetadata("_hparams_/session_start_info")
    return [
        [(point.step, point.value) for point in points],
        *(np.array(Image.open(io.BytesIO(image.encoded_image_string))) for image in images),
        *(events.Histograms(tag)[0].histogram_value.bucket for tag in ("weights", "few")),
        np.float32(events.Histograms("weights")[0].histogram_value.bucket_limit),
        *(make_ndarray(events.Tensors(tag)[0].tensor_proto) for tag in ("pr", "note/text_summary")),
        dict(parse_session_start_info_plugin_data(start.plugin_data.content).hparams),
        np.loadtxt(projected / "tensors.tsv", np.float32),
        np.array(Image.open(projected / "sprite.png")),
        (projected / "metadata.tsv").read_text(),
        (folder / "projector_config.pbtxt").read_text(),
    ]


def test_tensorboard_reads_what_it_would_from_pytorch(tmp_path):
    log(tinyreg, SummaryWriter(tmp_path / "ours"))
    log(torch, torch.utils.tensorboard.SummaryWriter(tmp_path / "theirs"))
    np.testing.assert_equal(contents(tmp_path / "ours"), contents(tmp_path / "theirs"))


def test_what_cannot_be_written_says_so(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        with pytest.warns(UserWarning, match="writes nothing"):
            writer.add_graph(tinyreg.nn.ReLU(), tinyreg.ones(1))
        with pytest.raises(ValueError, match="one number"):
            writer.add_scalar("loss", tinyreg.ones(2))
        with pytest.raises(ValueError, match="dataformats"):
            writer.add_image("image", tinyreg.ones(2, 2))


def test_a_writer_that_is_never_closed_loses_nothing_and_imports_no_pytorch(tmp_path):
    script = """import sys
from tinyreg.utils.tensorboard import SummaryWriter
writer = SummaryWriter(sys.argv[1])
for step in range(50):
    writer.add_scalar("loss", step, step)
assert "torch" not in sys.modules"""
    root = Path(tinyreg.__file__).parents[1]
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, cwd=root)
    assert [event.value for event in read(tmp_path).Scalars("loss")] == list(range(50))


def test_scores_beyond_0_and_1_count_at_the_outermost_thresholds(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_pr_curve("curve", [0, 1, 1, 0], [-0.7, 1.7, 0.6, 0.7], num_thresholds=3)
        writer.add_scalar("loss", 1.5, 2, new_style=True)
    events = EventAccumulator(str(tmp_path)).Reload()
    hits, alarms = make_ndarray(events.Tensors("curve")[0].tensor_proto)[:2].tolist()
    assert (hits, alarms) == ([2, 2, 1], [2, 1, 0])
    assert events.Scalars("loss")[0].value == 1.5
