from tests.support.serving import serve  # noqa: F401
