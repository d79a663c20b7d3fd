"""Records the array computations of a step, so that they can be replayed without Python.

Every computation on tensor data goes through a function of `primitives`. Outside a recording those
functions only compute. Inside one they also log their calls (`recorder`). `record` turns the log
into a `Tape` (`program`), whose calls a compiled loop then runs (`player`).
"""

from tinyreg.tape.primitives import (
    add_to,
    apply,
    assign,
    call_python,
    copy,
    empty,
    full,
    in_parts,
    quietly,
    reduce,
    reshape,
    run,
)
from tinyreg.tape.program import Tape, record
from tinyreg.tape.recorder import (
    CaptureError,
    aligned_empty,
    prevent_replay,
    recorders,
    recording,
    uses_gradients,
)
from tinyreg.tape.thread_pool import WORK_WORTH_SHARING, get_num_threads, set_num_threads
