from jaxes.compiler.failure import FuseError


def as_kernel(f):
    def kernel(*args):
        raise FuseError("the compiler has no lowering rules")

    return kernel


def fuse(f, in_axes=0):
    raise FuseError("the compiler has no lowering rules")
