"""Rewriting a kernel so that Python computes what Numba would, and running it.

`total += table[i] * 3` becomes `total = Add(total, Mult(table[i], 3))`, and so on. Each loop
iteration and each call takes a step of the budget.
"""

import ast
import builtins
import inspect
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from numba.core.dispatcher import Dispatcher

from ngram.runtime import source
from ngram.runtime.interpreter.library import FUNCTIONS, from_python, power, to_python, view
from ngram.runtime.interpreter.numbers import (
    OPERATORS,
    Unsupported,
    current,
    maybe_widened,
    take_step,
    undo_writes,
)
from ngram.runtime.variants import body_for


class KernelRaised(Exception):
    """Carries what a `raise` in the kernel raised. Any other error is the interpreter's."""


def interpret(function: Callable[..., Any], arguments: Sequence[Any], budget: int) -> Any:
    """Call a kernel's function. Its writes are undone on any exception but KernelRaised.

    Afterwards `current.steps_left` says how much of the budget is left.
    """
    current.steps_left, current.overwritten = budget, []
    try:
        return to_python(_call_kernel(function, *map(from_python, arguments)))
    except KernelRaised:
        raise
    except BaseException:
        undo_writes()
        raise
    finally:
        current.overwritten = []


@cache
def _translated(function: FunctionType) -> Callable[..., Any]:
    module = ast.parse(textwrap.dedent(inspect.getsource(function)))
    if source.has_changed(function.__code__.co_filename):
        raise Unsupported("source that is newer than the code in memory")
    translator = _Translator(function, module)
    code = compile(ast.fix_missing_locations(translator.visit(module)), function.__name__, "exec")
    exec(code, translator.namespace)
    translated: FunctionType = translator.namespace[function.__name__]
    translated.__defaults__ = from_python(function.__defaults__)
    return translated


def _call_kernel(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    body = body_for(function, type(arguments[0]) if arguments else None)
    return _translated(body)(*arguments, **keywords)


def _refuse(reason: str, /, *arguments: Any, **keywords: Any) -> NoReturn:
    raise Unsupported(reason)


class _Translator(ast.NodeTransformer):
    """What cannot be translated raises Unsupported only if it is reached."""

    def __init__(self, function: FunctionType, tree: ast.AST) -> None:
        self.namespace: dict[str, Any] = {}
        enclosed = inspect.getclosurevars(function).nonlocals
        self._outer = {**vars(builtins), **function.__globals__, **enclosed}
        nodes = list(ast.walk(tree))
        self._assignments = Counter(node.arg for node in nodes if isinstance(node, ast.arg))
        self._assignments.update(
            node.id for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Store
        )
        self._returns = sum(isinstance(node, ast.Return) for node in nodes)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list, node.returns, node.args.defaults = [], None, []
        for argument in node.args.args:
            argument.annotation = None
        return self._counted(node)

    def _counted(self, node: ast.FunctionDef | ast.For | ast.While) -> ast.AST:
        self.generic_visit(node)
        node.body.insert(0, ast.Expr(self._call(take_step)))
        return node

    visit_For = visit_While = _counted

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.ifs.insert(0, self._call(take_step))
        return node

    def visit_Try(self, node: ast.Try) -> ast.AST:
        return ast.Expr(self._call(partial(_refuse, "a try statement")))

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        assert node.exc
        return ast.Raise(self._call(KernelRaised, self.visit(node.exc)))

    def visit_Return(self, node: ast.Return) -> ast.AST:
        self.generic_visit(node)
        if node.value and self._returns > 1:
            node.value = self._call(maybe_widened, node.value)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return self.visit(ast.Assign([node.target], node.value)) if node.value else ast.Pass()

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        statements: list[ast.stmt] = []

        def evaluated_once(name: str, part: ast.expr) -> ast.expr:
            statements.append(ast.Assign([ast.Name(name, ast.Store())], self.visit(part)))
            return ast.Name(name, ast.Load())

        target = node.target
        before: ast.expr
        if isinstance(target, ast.Name):
            before = self.visit(ast.Name(target.id, ast.Load()))
        elif isinstance(target, ast.Attribute):
            target.value = evaluated_once("<record>", target.value)
            before = ast.Attribute(target.value, target.attr, ast.Load())
        else:
            target.value = evaluated_once("<array>", target.value)
            target.slice = evaluated_once("<index>", target.slice)
            before = ast.Subscript(target.value, target.slice, ast.Load())
        after = self._operation(node.op, before, self.visit(node.value))
        return [*statements, ast.Assign([target], after)]

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if not any(isinstance(each, ast.Name) for each in ast.walk(node)):
            # Python works out `1 << 63` before Numba sees it.
            return self._constant(eval(compile(ast.Expression(node), "", "eval")))
        # With a constant on either side, LLVM may work a power out in another way.
        if type(node.op) is ast.Pow and self._varies(node.left) and self._varies(node.right):
            return self._call(power, self.visit(node.left), self.visit(node.right))
        return self._operation(node.op, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        return self._operation(node.op, self.visit(node.operand))

    def _branching(self, node: ast.IfExp | ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        return self._call(maybe_widened, node)

    visit_IfExp = visit_BoolOp = _branching

    def visit_List(self, node: ast.List) -> ast.AST:
        self.generic_visit(node)
        if type(node.ctx) is ast.Load:
            node.elts = [self._call(maybe_widened, item) for item in node.elts]
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return self._constant(node.value)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id not in self._assignments:
            return self._constant(self._outer[node.id])
        if type(node.ctx) is ast.Load and self._assignments[node.id] > 1:
            return self._call(maybe_widened, node)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        found = self._global(node)
        return self.generic_visit(node) if found is None else self._constant(found)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee = self._global(node.func)
        node.args = [self.visit(each) for each in node.args]
        node.keywords = [self.visit(each) for each in node.keywords]
        if callee is not None:
            node.func = self._named(_stand_in(callee))
        elif isinstance(node.func, ast.Attribute) and node.func.attr == "view":
            return self._call(view, self.visit(node.func.value), *node.args)
        else:  # a method, such as a list's `append`
            node.func = self.visit(node.func)
            node.args = [self._call(maybe_widened, each) for each in node.args]
        return node

    def _global(self, node: ast.expr) -> Any:
        """What a name such as `_helper` or `math.log` stands for; None for anything else."""
        if isinstance(node, ast.Name) and node.id not in self._assignments:
            return self._outer[node.id]
        if isinstance(node, ast.Attribute):
            owner = self._global(node.value)
            return getattr(owner, node.attr) if isinstance(owner, ModuleType) else None
        return None

    def _varies(self, node: ast.expr) -> bool:
        names = (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
        return any(name in self._assignments for name in names)

    def _operation(self, operator: ast.AST, *operands: ast.expr) -> ast.expr:
        refusal = partial(_refuse, f"the operator {type(operator).__name__}")
        return self._call(OPERATORS.get(type(operator), refusal), *operands)

    def _constant(self, value: object) -> ast.expr:
        try:
            return self._named(from_python(value))
        except Unsupported as error:
            return self._call(partial(_refuse, str(error)))

    def _call(self, function: Callable[..., Any], *arguments: ast.expr) -> ast.expr:
        return ast.Call(self._named(function), list(arguments), [])

    def _named(self, value: object) -> ast.expr:
        name = f"<{len(self.namespace)}>"  # no name in the kernel can clash with it
        self.namespace[name] = value
        return ast.Name(name, ast.Load())


def _stand_in(callee: Any) -> Callable[..., Any]:
    if isinstance(callee, Dispatcher):
        return partial(_call_kernel, callee.py_func)
    if isinstance(callee, type) and issubclass(callee, tuple | Exception) and callee is not tuple:
        return callee
    return FUNCTIONS.get(callee) or partial(_refuse, f"a call to {callee}")
