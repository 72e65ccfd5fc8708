import pytest

from plait import _pixels


@pytest.fixture(params=list(_pixels.Vectors), ids=lambda each: each.name)
def vectors(request):
    """Runs a test with each form of the pixel kernels, as far as this CPU has them."""
    _pixels.limit_vectors(request.param)
    yield
    _pixels.limit_vectors(_pixels.Vectors.avx512)
