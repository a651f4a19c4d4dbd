"""Reads and writes of attributes and items, with a guard for each that is of an outer object."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial, reduce
from types import MemberDescriptorType, ModuleType
from typing import Any

from irgrad.frontend.tensor import Tensor
from irgrad.jit import lists, nests, scalars
from irgrad.jit.functions import class_member, prepared, user_method
from irgrad.jit.operators import operate
from irgrad.jit.places import MISSING, PLAIN, Entry, Member
from irgrad.jit.tracer import current, refuse
from irgrad.jit.trust import is_own, is_user_code, is_user_function
from irgrad.jit.variables import defined

_GRAPH_ATTRIBUTES = {"grad", "grad_fn", "is_leaf", "name", "inplace_version", "gradient", "detach_"}
_FLAGS = {"requires_grad", "trainable"}


def attribute(owner: Any, name: str) -> Any:
    if isinstance(owner, Tensor):
        return _tensor_attribute(owner, name)
    if isinstance(owner, (*PLAIN, list, dict)) and not is_user_code(type(owner)):
        return getattr(owner, name)
    if isinstance(owner, super):
        return _inherited(owner, name)
    tracer = current()
    if isinstance(owner, type):
        class_member(owner, name)
        return defined(getattr(owner, name), name)
    if user_method(owner, "__getattribute__"):
        refuse(f"{type(owner).__name__} defines __getattribute__")
    member = class_member(type(owner), name)
    if isinstance(member, property) and is_user_function(member.fget):
        return prepared(member.fget)(owner)
    is_outer = tracer.is_outer(owner) or isinstance(owner, ModuleType)
    if is_outer and isinstance(member, MemberDescriptorType):
        tracer.read(Member(owner, name))
    elif hasattr(owner, "__dict__") and not inspect.isdatadescriptor(member):
        place = Entry(owner, name)
        if (own := tracer.read(place) if is_outer else place.read()) is not MISSING:
            return defined(own, name)
    if member is MISSING and (fallback := user_method(owner, "__getattr__")):
        return fallback(name)
    return _described(owner, name, member)


def _described(owner: Any, name: str, member: Any) -> Any:
    """An attribute that is not in the object's own dict, so other code may be what gives it."""
    tracer = current()
    if member is MISSING:
        is_computed = hasattr(type(owner), "__getattr__")
    else:
        is_method = callable(member) or isinstance(member, classmethod)
        is_computed = hasattr(member, "__get__") and not is_method
    if is_computed:
        if isinstance(member, cached_property) or is_user_code(type(member)):
            tracer.side_effect(f"'{name}' is a {type(member).__name__}")
        tracer.open(owner)
    value = getattr(owner, name)
    if name == "__dict__" and tracer.is_outer(owner):
        tracer.adopt(value)
    return value


def _inherited(proxy: Any, name: str) -> Any:
    bases = proxy.__self_class__.__mro__
    for base in bases[bases.index(proxy.__thisclass__) + 1 :]:
        if name in vars(base):
            member = class_member(base, name)
            if isinstance(member, property) and is_user_function(member.fget):
                return prepared(member.fget)(proxy.__self__)
            break
    return getattr(proxy, name)


def _tensor_attribute(tensor: Tensor, name: str) -> Any:
    if (tracer := current()).is_outer(tensor):
        tracer.guards.watch(Member(tensor, "spec"))
        if name in _FLAGS or not hasattr(Tensor, name):
            tracer.read(Member(tensor, name))
    if name == "shape":
        return scalars.sizes_of(tensor)
    if name == "size" and not tensor.spec.is_static:
        return reduce(partial(operate, "mul"), scalars.sizes_of(tensor))
    if name == "item":
        return lambda: scalars.converted(tensor, scalars.python_type(tensor))
    if name == "requires_grad_":
        return partial(_require_gradient, tensor)
    if name in _GRAPH_ATTRIBUTES:
        tracer.side_effect(f"it uses the {name} of a tensor")
    return getattr(tensor, name)


def _require_gradient(tensor: Tensor, requires_grad: bool = True) -> Tensor:
    set_attribute(tensor, "requires_grad", requires_grad)
    return tensor


def set_attribute(owner: Any, name: str, value: Any) -> None:
    """`MISSING` deletes it."""
    tracer, member = current(), class_member(type(owner), name)
    tracer.require_original(owner)
    hook = user_method(owner, "__delattr__" if value is MISSING else "__setattr__")
    if isinstance(owner, Tensor):
        tracer.will_set_flag(owner, name, value)
    elif isinstance(member, property) and is_user_function(member.fset) and value is not MISSING:
        prepared(member.fset)(owner, value)
        return
    elif hook or isinstance(owner, type) or inspect.isdatadescriptor(member):
        if tracer.depth or hook or isinstance(owner, type) or tracer.is_outer(owner):
            tracer.side_effect(f"it assigns to '{name}', which is no plain attribute")
    elif tracer.is_outer(owner) or isinstance(owner, ModuleType):
        tracer.will_write(Entry(owner, name))
    delattr(owner, name) if value is MISSING else setattr(owner, name, value)


class Attributes:
    """`Attributes(x)["name"]` stands for `x.name` as the target of a statement."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __getitem__(self, name: str) -> Any:
        return attribute(self.owner, name)

    def __setitem__(self, name: str, value: Any) -> None:
        set_attribute(self.owner, name, value)

    def __delitem__(self, name: str) -> None:
        set_attribute(self.owner, name, MISSING)


class Items:
    """`Items(x)[key]` stands for `x[key]`."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __getitem__(self, key: Any) -> Any:
        owner = self.owner
        if isinstance(owner, Tensor):
            return owner[key]
        if method := user_method(owner, "__getitem__"):
            return method(key)
        if lists.is_open(owner):
            rows = lists.rows_of(owner)[key]
            return lists.like(owner, rows) if isinstance(key, slice) else lists.entry(owner, rows)
        _require_known(key)
        if isinstance(owner, defaultdict) and key not in owner:
            current().will_change(owner)
        if is_own(type(owner)):
            current().open(owner)
        return defined(owner[key], f"[{key!r}]") if isinstance(owner, dict) else owner[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if method := user_method(self.owner, "__setitem__"):
            method(key, value)
            return
        if isinstance(self.owner, Tensor):
            value = scalars.beside(value, [self.owner, value])
        elif type(self.owner) is dict and current().is_outer(self.owner):
            _require_known(key)
            current().require_original(self.owner)
            current().will_write(Entry(self.owner, key))
        else:
            self._will_change(key)
        self.owner[key] = value

    def __delitem__(self, key: Any) -> None:
        self._will_change(key)
        del self.owner[key]

    def _will_change(self, key: Any) -> None:
        _require_known(key)
        if lists.is_open(self.owner):
            lists.refuse_use("assigned to")
        current().will_change(self.owner)


def _require_known(key: Any) -> None:
    parts = (key.start, key.stop, key.step) if isinstance(key, slice) else key
    if any(map(scalars.is_traced, nests.walk(parts))):
        refuse("a Python container is indexed by a number that depends on a tensor")


def updater(name: str, target: Attributes | Items, key: Any) -> Callable[[Any], None]:
    """For `x.key += value` and the like, which reads before it computes `value`."""
    old = target[key]
    return lambda value: target.__setitem__(key, operate(name, old, value))
