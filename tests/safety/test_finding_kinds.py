"""The table of findings against the code that makes them."""

import ast
from typing import get_args

from autotune.core.candidate import PHASES
from autotune.core.messages.finding import Finding, finding, ranked
from autotune.core.messages.finding_kinds import KIND_OF, KINDS
from autotune.core.result import Status
from autotune.engine.faults.table import FAULTS
from tests.support import ROOT


def values_of(node, function, module):
    """Every code that an expression can be. One that cannot be followed fails the test."""
    match node:
        case ast.Constant(value=str(code)):
            return {code}
        case ast.JoinedStr(values=[ast.FormattedValue(value=ast.Name(id="phase")), ast.Constant(value=rest)]):
            return {phase + rest for phase in PHASES}
        case ast.Attribute(attr="status"):
            return set(get_args(Status)) - {"ok"}
        case ast.Attribute(value=ast.Name(id="fault"), attr="code"):
            return set(FAULTS)
        case ast.IfExp():
            return values_of(node.body, function, module) | values_of(node.orelse, function, module)
        case ast.Name():
            assigned = [
                each.value
                for each in ast.walk(function)
                if isinstance(each, ast.Assign) and ast.unparse(each.targets[0]) == node.id
            ]
            returned = [  # as (code, message, fix)
                each.value.elts[0]
                for each in ast.walk(module)
                if isinstance(each, ast.Return) and len(getattr(each.value, "elts", ())) == 3
            ]
            assert assigned or returned, f"line {node.lineno}: where does {node.id} come from?"
            return {code for each in assigned or returned for code in values_of(each, function, module)}
    raise AssertionError(f"Cannot tell which codes {ast.unparse(node)} gives.")


def codes_made(text):
    module = ast.parse(text)
    for function in (node for node in module.body if getattr(node, "name", "") != "finding"):
        for call in ast.walk(function):
            if isinstance(call, ast.Call) and getattr(call.func, "id", "") in ("finding", "Finding"):
                named = [keyword.value for keyword in call.keywords if keyword.arg == "code"]
                yield from values_of(named[0] if named else call.args[0], function, module)


def test_every_code_that_is_made_has_a_row_and_every_row_is_made():
    texts = (path.read_text() for path in (ROOT / "autotune").rglob("*.py"))
    assert {
        code for text in texts if "Finding" in text or "finding" in text for code in codes_made(text)
    } == set(KIND_OF)


def test_no_code_has_two_rows():
    assert len(KIND_OF) == sum(1 + len(kind.twins) for kind in KINDS)


def test_a_twin_keeps_its_own_code_and_shares_the_meaning():
    logged, checked = finding("ignored_variables", "x"), finding("variables_ignored", "x")
    assert (logged.code, logged.kind) == ("ignored_variables", checked.kind)


def test_what_corrupts_output_is_always_an_error():
    assert {kind.severity for kind in KINDS if kind.impact == "corrupts_output"} == {"error"}


def test_a_code_from_a_later_release_is_read_and_never_forgiven():
    assert not Finding(code="new_uncoverable", severity="error", message="x").kind.unavoidable


def test_ranking_is_by_severity_and_otherwise_keeps_the_order():
    codes = ["many_buckets", "preemption", "crash", "buckets_dropped", "bad_value"]
    ordered = [found.code for found in ranked(finding(code, "x") for code in codes)]
    assert ordered == ["crash", "bad_value", "preemption", "buckets_dropped", "many_buckets"]
