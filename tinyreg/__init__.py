"""A small, fast autograd framework whose regularizers are composable modules."""

from tinyreg import (
    _absent,
    autograd,
    distributions,
    func,
    linalg,
    nn,
    onnx,
    optim,
    random,
    regularizers,
    sparse,
    special,
    testing,
    transforms,
    utils,
)
from tinyreg._tensor import Tensor
from tinyreg.autograd import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from tinyreg.autograd import functional as _functional  # `autograd` cannot: this needs the ops
from tinyreg.compat import pickles as _pickles
from tinyreg.compat.paths import *
from tinyreg.compat.spellings import *
from tinyreg.compat.stubs import *
from tinyreg.func import vmap
from tinyreg.linalg import det, logdet, matrix_power, slogdet
from tinyreg.linalg import inv as inverse
from tinyreg.linalg import pinv as pinverse
from tinyreg.linalg import svd_with_v as svd
from tinyreg.nn.functional import cosine_similarity, pairwise_distance, pdist
from tinyreg.ops.public import *
from tinyreg.replay import explain, set_capture
from tinyreg.selection import (
    Study,
    bias_variance,
    bias_variance_path,
    diagnose,
    learning_curve,
    path,
    search,
)
from tinyreg.selection.selecting import select  # type: ignore[assignment]
from tinyreg.serialization import *
from tinyreg.tape import get_num_threads, set_num_threads
from tinyreg.training import DivergenceError, History, evaluate, fit, predict

__version__ = "0.4.0"

_absent.explain(__name__)
_pickles.install()
