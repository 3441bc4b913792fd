"""After any sequence of user actions, all exports match the mask and no user input is lost."""

import pytest
from helpers.user_simulation import SimulatedUser


@pytest.mark.parametrize("seed", range(2))
def test_random_cli_actions_keep_result_consistent(run, ct_path, output_directory, seed):
    SimulatedUser(run, ct_path, output_directory, seed).play(rounds=2)
