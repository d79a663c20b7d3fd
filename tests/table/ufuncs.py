from scipy import special

from tests.table.rows import Row, positive, sized
from tinyreg import tape
from tinyreg.autograd.op import op

_xlogy = op(lambda a, b: tape.apply(special.xlogy, a, b), name="xlogy", native=True)


def scipy_loop(T, a, b):
    """Broadcasting makes a replay call the loop several times."""
    return (_xlogy if T.__name__ == "tinyreg" else T.xlogy)((a > 1).double(), (b > 1).double() + 2)


ROWS = [Row("scipy-loop", scipy_loop, sized("a1", "b", low=2), (positive,))]
