"""Writes the results of ONNX's node tests into docs/operators.md, below the part that is written by hand."""

import re
from collections import Counter, defaultdict

import onnx
from node_cases import KNOWN_DIFFERENCES, ROOT, Result, Verdict, collect_cases, run_all

PAGE = ROOT / "docs" / "operators.md"
MARK = "<!-- The rest is generated. -->\n"


def cause_of(result: Result) -> str:
    """The first cause in the converter's message, without the names of nodes and tensors."""
    if result.verdict == Verdict.WRONG:
        return "a known difference"
    listed = re.search(r"^\s+([\w.:]+): (.*) \((?:the )?node ", result.detail, re.MULTILINE)
    if listed is None:
        raise ValueError(f"{result.name} is valid, but was refused as invalid: {result.detail}")
    operator, cause = listed.groups()
    if cause == "the operator is not supported":
        return "" if operator == result.operator else f"spelt out with {operator}"
    return re.sub(r"its input '.*' is", f"an input of {operator} is", cause)


def generated_part(results: list[Result]) -> str:
    by_operator = defaultdict(list)
    for result in results:
        if result.verdict != Verdict.OUT_OF_SCOPE:
            by_operator[result.operator].append(result)

    complete, partial, absent = [], [], []
    for operator, own in sorted(by_operator.items()):
        failed = [result for result in own if result.verdict != Verdict.PASSED]
        causes = {cause_of(result) for result in failed}
        if not failed:
            complete.append(f"{operator} ({len(own)})")
        elif "" in causes or len(failed) == len(own):
            absent.append(f"{operator} ({len(own)})")
        else:
            partial.append(f"| {operator} | {len(own) - len(failed)} of {len(own)} | {'; '.join(sorted(causes))} |")

    counts = Counter(result.verdict for result in results)
    passed, in_scope = counts[Verdict.PASSED], len(results) - counts[Verdict.OUT_OF_SCOPE]
    lines = [
        "",
        f"Of the {in_scope} tests of ONNX {onnx.__version__} that are in scope, {passed} pass "
        f"({passed / in_scope:.1%}), {counts[Verdict.REFUSED]} are refused and {counts[Verdict.WRONG]} differ. "
        f"{counts[Verdict.OUT_OF_SCOPE]} more are out of scope. The numbers below count tests.",
        *["", "### Every test passes", "", ", ".join(complete) + "."],
        *["", "### Some tests pass", "", "| operator | pass | the others |", "|---|---|---|", *partial],
        *["", "### Refused", "", ", ".join(absent) + "."],
        *["", "### Known differences", ""],
        *(f"- `{name}`: {reason}." for name, reason in KNOWN_DIFFERENCES.items()),
    ]
    return "\n".join(lines) + "\n"


def page_for(results: list[Result]) -> str:
    return PAGE.read_text().split(MARK)[0] + MARK + generated_part(results)


if __name__ == "__main__":
    PAGE.write_text(page_for(run_all(collect_cases())))
