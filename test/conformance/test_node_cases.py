import pytest
from node_cases import KNOWN_DIFFERENCES, Verdict, collect_cases, run_all
from operators_page import PAGE, page_for

FLOOR = 1885  # raise it when more pass


@pytest.fixture(scope="module")
def results():
    return run_all(collect_cases())


def test_no_wrong_answer_or_crash(results):
    wrong = {result.name: result.detail for result in results if result.verdict == Verdict.WRONG}
    assert {name: detail for name, detail in wrong.items() if name not in KNOWN_DIFFERENCES} == {}
    assert all("Not equal to tolerance" in wrong.get(name, "") for name in KNOWN_DIFFERENCES)


def test_as_many_pass_as_before(results):
    assert sum(result.verdict == Verdict.PASSED for result in results) >= FLOOR


def test_the_page_is_current(results):
    assert PAGE.read_text() == page_for(results), "run test/conformance/operators_page.py"
