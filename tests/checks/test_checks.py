import linecache
import random
import sys
import types
import warnings

import pytest
import torch
from torch.testing._internal.two_tensor import TwoTensor

import torchclinic as clinic
from torchclinic import gpus
from torchclinic.checks import Exercise, Lesson, NotAttempted, Wrong, diagnose, html, is_close
from torchclinic.checks.result import CheckFailed, Outcome, Result
from torchclinic.errors import CannotJudge, InputError, Unavailable

CELL = "<ipython-input-1>"


@pytest.fixture
def check(monkeypatch):
    """Runs `step` on the `f` that `cell` defines, and returns the failure, if any."""
    main = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)

    def run(cell, step=lambda f: f()):
        monkeypatch.setitem(linecache.cache, CELL, (0, None, cell.splitlines(True), CELL))
        exec(compile(cell, CELL, "exec"), vars(main))
        exercise = Exercise("e", "Title", ("f",))
        exercise.core("It works")(step)
        try:
            Lesson("Lesson", [exercise]).check("e")
        except CheckFailed as failed:
            return failed.result

    return run


def raising(error):
    def step(f):
        raise error

    return step


@pytest.mark.parametrize(
    ("cell", "step", "outcome", "diagnosis"),
    [
        ("", print, "not_attempted", "undefined"),
        ("f = ...", print, "not_attempted", "undefined"),
        ("def f(): raise NotImplementedError()", lambda f: f(), "not_attempted", "not_attempted"),
        ("f = 1", raising(NotAttempted("Still so.")), "not_attempted", "not_attempted"),
        ("f = 1", raising(Wrong("sign", "Saw it.")), "wrong", "sign"),
        ("def f(): raise SystemExit", lambda f: f(), "wrong", "SystemExit"),
        ("def f(x): pass", lambda f: f(), "wrong", "TypeError"),
        ("f = 1", lambda f: f.shape, "unjudged", ""),
        ("f = 1", raising(CannotJudge("Not simulated.")), "unjudged", ""),
        ("f = 1", raising(Unavailable("No compiler.")), "error", ""),
    ],
)
def test_outcomes(check, cell, step, outcome, diagnosis):
    result = check(cell, step)
    assert (result.outcome, result.diagnosis) == (outcome, diagnosis)


def test_an_exception_is_shown_at_the_students_line_alone(check):
    result = check("import torch\ndef f():\n    return torch.nn.Linear(2, 2)(torch.ones(3))")
    assert result.trace.startswith("line 3, in f:\n    return torch.nn.Linear(2, 2)(torch.ones(3))")
    assert result.trace.count("line ") == 1 and "mat1 and mat2" in result.trace


def test_an_exception_in_a_replica_is_the_students(check):
    def step(f):
        with clinic.gpus(2, quiet=True):
            torch.nn.DataParallel(f().cuda())(torch.ones(4, 1).cuda())

    result = check(
        "import torch\nclass f(torch.nn.Module):\n  def forward(s, x): return {}[1]", step
    )
    assert (result.outcome, result.diagnosis) == ("wrong", "KeyError")
    assert "line 3, in forward" in result.trace and "site-packages" not in result.trace


def test_diagnose_names_only_the_error_that_it_knows(check):
    def step(f):
        with diagnose(Wrong("by_zero", "Divided by zero."), ArithmeticError, match="zero"):
            f()

    assert check("def f(): 1 / 0", step).diagnosis == "by_zero"
    assert "1 / 0" in check("def f(): 1 / 0", step).trace
    assert check("def f(): 2.0 ** 9999", step).diagnosis == "OverflowError"


def test_a_figure_that_fails_does_not_change_the_verdict(check):
    result = check("f = 1", raising(Wrong("sign", "Saw it.", figure=lambda: 1 / 0)))
    assert (result.outcome, result.figure) == ("wrong", "")


def test_stderr_and_warnings_are_captured(check, capsys):
    cell = "import sys, warnings\ndef f(): warnings.warn('hm'); print('oh', file=sys.stderr)"
    with warnings.catch_warnings(action="error"):
        assert check(cell) is None
    out, err = capsys.readouterr()
    assert err == "" and "✓ Right" in out and "UserWarning: hm" in out


def test_a_check_builds_its_state_and_restores_the_notebooks(check):
    seen = []

    def step(f):
        seen.append(
            (torch.rand(1).item(), random.random(), torch.is_grad_enabled(), torch.ones(1).dtype)
        )
        torch.set_default_dtype(torch.float16)

    check("f = 1", step)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            state = torch.manual_seed(5).get_state()
            check("f = 1", step)
            assert torch.equal(torch.get_rng_state(), state) and not torch.is_grad_enabled()
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert seen[0] == seen[1] and seen[0][2:] == (True, torch.float32)


def test_hints_come_one_at_a_time_and_progress_follows_checks(capsys):
    exercise = Exercise("e", "Title", (), ("First.", "Second."))
    exercise.visible("Fine")(lambda: None)
    lesson = Lesson("Lesson", [exercise, Exercise("other", "Other", ())])
    lesson.hint("e")
    assert "Second." not in capsys.readouterr().out
    lesson.hint("e")
    lesson.check("e")
    lesson.progress()
    out = capsys.readouterr().out
    assert "Hint 2 of 2: Second." in out and "1 of 2 checks pass" in out
    with pytest.raises(InputError, match="It has: e, other"):
        lesson.hint("f")


def test_students_text_stays_text_in_html():
    text = '<img src=x onerror="y">'
    fields = ("title", "label", "saw", "why", "trace", "printed", "figure", "figure_text")
    page = html.result(
        Result(Outcome.WRONG, **dict.fromkeys(fields, f"`{text}` **{text}** {text}"))
    )
    assert "<img src=x" not in page and 'onerror="' not in page


@pytest.mark.parametrize(
    ("actual", "close"),
    [
        (torch.tensor([1.0]).half(), True),
        ([1], True),
        (1.0, False),
        ([float("nan")], False),
        (None, False),
    ],
)
def test_is_close(actual, close):
    assert is_close(actual, [1.0]) is close


@pytest.mark.parametrize("value", [1.0, 2.0])
def test_is_close_reads_simulated_gpus_and_tensors_that_wrap_others(value):
    with gpus(2, quiet=True):
        assert is_close(torch.ones(2, device="cuda:1") * value, torch.ones(2)) is (value == 1)
    wrapper = TwoTensor(torch.full((2,), value), torch.full((2,), value))
    assert is_close(wrapper, torch.ones(2)) is (value == 1)


def test_a_demonstration_must_raise_the_error_that_it_names(capsys):
    with clinic.raises(ValueError, match="literal") as caught:
        int("x")
    assert isinstance(caught.error, ValueError) and "ValueError: invalid" in capsys.readouterr().out
    with pytest.raises(AssertionError, match="did not"), clinic.raises(ValueError):
        pass
    with pytest.raises(ValueError), clinic.raises(ValueError, match="something else"):
        int("x")


def test_terminal_styles_are_taken_out_of_messages(check, capsys):
    assert check(r"def f(): raise ValueError('\x1b[1mbold\x1b[0m')").trace.endswith(": bold")
    with clinic.raises(ValueError):
        raise ValueError("\x1b[1mbold\x1b[0m")
    assert "\x1b" not in capsys.readouterr().out


def test_a_hidden_test_requires_the_core_of_whatever_the_name_is_now(monkeypatch):
    main, tried = types.ModuleType("__main__"), []
    monkeypatch.setitem(sys.modules, "__main__", main)
    exercise = Exercise("e", "Title", ("f",))

    @exercise.core("It is right")
    def core(f):
        tried.append(f)
        assert f == "right"

    lesson = Lesson("Lesson", [exercise])
    main.f = "right"
    lesson.check("e")
    lesson.test("e", "Anything")(lambda f: None)
    main.f = "wrong"
    for _ in range(2):
        with pytest.raises(CheckFailed):
            lesson.test("e", "Anything")(lambda f: None)
    assert tried == ["right", "wrong", "wrong"]
