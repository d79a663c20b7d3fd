"""Operations on tensors, a family to a file, each forward rule beside its derivative.

A name with a leading underscore is an op (see `autograd.op`), which rules may call on bare arrays.
The public function beside it checks and converts the arguments.
"""
