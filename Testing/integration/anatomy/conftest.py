"""A synthetic three-phase study. The fixtures are shared, so tests must not modify them."""

import pytest
from helpers.studies import TWO_ARTERIES, analyze_study, generate_phase


@pytest.fixture(scope="session")
def arterial():
    return generate_phase("arterial", TWO_ARTERIES)


@pytest.fixture(scope="session")
def unenhanced():
    return generate_phase("unenhanced", TWO_ARTERIES, slice_mm=4, shift_mm=(3, -2, 11))


@pytest.fixture(scope="session")
def excretory():
    return generate_phase("excretory", TWO_ARTERIES, slice_mm=3, shift_mm=(-2, 2, -8))


@pytest.fixture(scope="session")
def three_phase_case(arterial, unenhanced, excretory):
    return analyze_study(arterial, unenhanced, excretory)
