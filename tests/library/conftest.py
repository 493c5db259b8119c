from tests.support.schemes import fs, open_store, place, pytest_generate_tests

__all__ = ["fs", "open_store", "place", "pytest_generate_tests"]
