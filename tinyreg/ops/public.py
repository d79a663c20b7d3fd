"""The names that `tinyreg` itself takes from the op families."""

from tinyreg.ops.arithmetic import *
from tinyreg.ops.creation import *
from tinyreg.ops.dtypes import (
    bool,
    dtype,
    float16,
    float32,
    float64,
    get_default_dtype,
    int8,
    int16,
    int32,
    int64,
    set_default_dtype,
    uint8,
)
from tinyreg.ops.pointwise import *
from tinyreg.ops.products import *
from tinyreg.ops.random import *
from tinyreg.ops.reductions import *
from tinyreg.ops.shapes import *
from tinyreg.ops.streams import *
