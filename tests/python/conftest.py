import pytest

pytest.register_assert_rewrite("balance_oracles")
