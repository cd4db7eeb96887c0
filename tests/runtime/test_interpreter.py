"""The interpreter gives the bits that compiled code gives, or declines."""

import itertools
import math
import runpy

import numpy as np
import pytest

from ngram.runtime.interpreter import OverBudget, Unsupported, interpret
from ngram.runtime.jit import eight_bytes, kernel, lean_kernel, put_eight_bytes

SAMPLES = {
    "i64": np.array([0, 1, -1, 7, 63, -(2**63), 2**63 - 1, 0x2545F4914F6CDD1D, -(2**53) - 1]),
    "i32": np.array([0, 3, -5, 31, 2**31 - 1, -(2**31) + 1], np.int32),
    "i16": np.array([0, 2, -300], np.int16),
    "u8": np.array([0, 1, 9, 255], np.uint8),
    "u64": np.array([0, 5, 2**63, 2**64 - 1, 0x94D049BB133111EB], np.uint64),
    "flag": np.array([False, True]),
    "f32": np.array([0, -0.0, 0.1, -2.7, 3e38, -np.inf], np.float32),
    "f64": np.array([0, -0.0, 0.1, 2.5, -1e308, 800, np.inf, np.nan]),
}
FLOATS = ["f32", "f64"]
INTEGERS = ["i64", "i32", "u8", "u64"]


def expressions():
    """Each operation is followed by one that shows the type of its result."""
    for a, b in [*itertools.product(["i64", "u8", "u64"], repeat=2), ("i32", "i32")]:
        for sign in "-", "*", "^", "<<", ">>":
            yield f"({a} {sign} {b}) >> 1"
        if (a == "u64") == (b == "u64"):
            yield from (f"{a} // ({b} | 2)", f"{a} % ({b} | 2)", f"min({a}, {b})")
    for other in "i64", "u64", "u8", "flag":
        yield from (f"({other} + flag) >> 1", f"{other} & flag", f"{other} / i32")
    for a, b in itertools.product(FLOATS, [*FLOATS, "i64", "i32", "i16", "u8", "flag"]):
        yield from (f"{a} * {b} * f32", f"{a} / {b}")
    for a in FLOATS:
        yield from (f"math.{name}({a})" for name in ("exp", "expm1", "log", "log1p", "sqrt"))
        yield from (f"{name}({a}) * f32" for name in ("float", "abs", "-", "np.float32"))
        yield from (f"np.{name}({a}) * f32" for name in ("rint", "floor", "ceil", "exp", "log"))
        yield from (f"max({a}, f64)", f"min({a}, 0) * f32", f"int({a})", f"round({a})")
        yield from (f"({a} if flag else f32) * f32", f"{a} * 3 + 0.1", f"{a} // 0.7", f"{a} % 0.7")
        yield from (f"{a} ** (i32 / 7)", f"(u8 / 9) ** {a}", f"2.0 ** {a}")
    for a in INTEGERS:
        yield from (f"np.{name}({a})" for name in ("int32", "int64", "uint8", "uint64", "float64"))
    yield from ("~(i64 < f64)", "(i32 < 1) + i64", "i64 == f64", "-i16", "abs(i16)", "-flag")
    yield from ("~flag", "~i64", "-i64", "abs(i64)", "count_bits(i64)", "math.log(i32)")
    yield from ("np.float64(f64).view(np.int64)", "i64 * 0x94D049BB133111EB", "i64 & (1 << 40) - 1")


def bits(number):
    if isinstance(number, float):
        return "nan" if math.isnan(number) else number.hex()
    return type(number), number


def test_arithmetic_is_numbas(tmp_path):
    formulas = list(expressions())
    loads = "".join(f"    {name} = arrays[{i}][picks[{i}]]\n" for i, name in enumerate(SAMPLES))
    bodies = {f"formula_{i}": formula for i, formula in enumerate(formulas)}
    source = "import math\nimport numpy as np\nfrom ngram.runtime.jit import count_bits\n"
    # Numba takes no long tuple.
    groups = [f"({', '.join(formulas[i : i + 20])},)" for i in range(0, len(formulas), 20)]
    for name, body in (bodies | {"everything": ", ".join(groups)}).items():
        source += f"def {name}(arrays, picks):\n{loads}    return {body}\n"
    (tmp_path / "formulas.py").write_text(source)
    module = runpy.run_path(str(tmp_path / "formulas.py"))
    everything, arrays = lean_kernel(module["everything"]), tuple(SAMPLES.values())
    random, wrong, answered = np.random.default_rng(0), {}, 0
    for _ in range(ROUNDS := 100):
        picks = random.integers([len(array) for array in arrays])
        for name, expected in zip(bodies, sum(everything(arrays, picks), ()), strict=True):
            try:
                found = interpret(module[name], (arrays, picks), 20)
            except (Unsupported, OverflowError, ValueError):
                continue
            answered += 1
            if bits(found) != bits(expected):
                wrong[bodies[name]] = found, expected
    assert not wrong
    assert answered > 0.7 * ROUNDS * len(formulas)


@lean_kernel
def _scribble(numbers, grid, text, records, turns):
    for i in range(turns):
        numbers[i % 3] += 2**31 - 5
        numbers[3] += 1
        grid[i & 1, 1] = i / 3
        grid[1 - (i & 1)][:1] = 7
        put_eight_bytes(text, i & 3, eight_bytes(text, 1) * 31 + i)
        records[i & 1].count -= 200
    if turns == 4:
        raise ValueError("four")


def scribbled():
    records = np.zeros(2, [("count", np.uint8), ("other", np.int64)])
    return np.arange(4, dtype=np.int32), np.ones((2, 2), np.float32), np.ones(11, np.uint8), records


def contents(arrays):
    return [array.tobytes() for array in arrays]


def test_stores_are_numbas():
    compiled, interpreted = scribbled(), scribbled()
    _scribble(*compiled, 9)
    interpret(_scribble.py_func, (*interpreted, 9), 200)
    assert contents(interpreted) == contents(compiled) != contents(scribbled())


def test_a_call_over_its_budget_is_undone():
    arrays = scribbled()
    with pytest.raises(OverBudget):
        interpret(_scribble.py_func, (*arrays, 9), 8)
    assert contents(arrays) == contents(scribbled())


def test_a_kernel_that_raises_is_undone_and_left_to_the_compiler():
    arrays = scribbled()
    with pytest.raises(Unsupported, match="ValueError"):
        interpret(_scribble.py_func, (*arrays, 4), 100)
    assert contents(arrays) == contents(scribbled())


@kernel
def _range_used_twice(values):
    places, total = range(len(values)), 0.0
    for i in places:
        total += values[i]
    for i in places:
        total *= values[i]
    return total / len(places), values.reshape(1, values.size).copy().shape


def test_a_range_can_be_used_again():
    values = np.array([0.1, 0.3])
    assert interpret(_range_used_twice.py_func, (values,), 100) == _range_used_twice(values)


@kernel
def _widened_by_a_branch_not_taken(values):
    best = -np.inf
    if len(values):
        best = values[0]
    return best * values[1]


@kernel
def _whole_arrays(values):
    return values + values


@kernel
def _unknown_function(values):
    return np.median(values)


@kernel
def _catching(values):
    try:
        return values[0]
    except Exception:
        return 0.0


@pytest.mark.parametrize(
    "each", [_widened_by_a_branch_not_taken, _whole_arrays, _unknown_function, _catching]
)
def test_what_is_in_doubt_is_declined(each):
    with pytest.raises(Unsupported):
        interpret(each.py_func, (np.array([0.1, 0.3], np.float32),), 100)
