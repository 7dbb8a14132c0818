import pytest

# So that a failed check shows its values.
pytest.register_assert_rewrite("point_oracles")
