# That also puts the package under test on the path.
from tests.python.conftest import package_environment  # noqa: F401
