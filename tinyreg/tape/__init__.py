"""Records calls of primitives and replays them.

Every computation on tensor data goes through a function of `primitives`. Outside a recording they
only compute. Inside one they also log their calls, which `record` turns into a `Tape`.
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
from tinyreg.tape.recorder import CaptureError, aligned_empty, prevent_replay, recorders, recording
from tinyreg.tape.thread_pool import WORK_WORTH_SHARING, get_num_threads, set_num_threads
