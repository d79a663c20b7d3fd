"""The names that `tinyreg` itself takes from the op families."""

from tinyreg.ops.arithmetic import *
from tinyreg.ops.choices import *
from tinyreg.ops.comparisons import *
from tinyreg.ops.conversion import *
from tinyreg.ops.creation import *
from tinyreg.ops.dtypes import (
    bool,
    device,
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
from tinyreg.ops.gathering import *
from tinyreg.ops.indexing import *
from tinyreg.ops.joining import *
from tinyreg.ops.norms import *
from tinyreg.ops.ordering import *
from tinyreg.ops.pointwise import *
from tinyreg.ops.products import *
from tinyreg.ops.random import *
from tinyreg.ops.reductions import *
from tinyreg.ops.scans import *
from tinyreg.ops.shapes import *
from tinyreg.ops.softmax import *
from tinyreg.ops.special import *
from tinyreg.ops.streams import *

half, float, double, short, int, long = float16, float32, float64, int16, int32, int64
