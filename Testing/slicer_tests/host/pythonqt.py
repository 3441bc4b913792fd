"""A PythonQt-compatible facade over PySide6, which rejects what PythonQt rejects.

Properties are attributes, calls take no keywords, objects take no new attributes, and signals
connect by their signature.
"""

import sys
import types

from PySide6 import QtCore, QtGui, QtWidgets

from .error_hooks import captured_errors


def captureSlotErrors(slot):
    def call(*arguments):
        try:
            slot(*arguments)
        except Exception as error:
            captured_errors.append(error)

    return call


def wrap(value):
    return QObjectProxy(value) if isinstance(value, QtCore.QObject) else value


def unwrap(value):
    return value.raw if isinstance(value, QObjectProxy) else value


def adaptPositionalCall(function):
    return lambda *arguments: wrap(function(*map(unwrap, arguments)))


class QObjectProxy:
    def __init__(self, raw):
        object.__setattr__(self, "raw", raw)

    def __getattr__(self, name):
        if self.raw.metaObject().indexOfProperty(name) >= 0:
            return self.raw.property(name)
        method = getattr(self.raw, name)
        if not callable(method) or isinstance(method, QtCore.SignalInstance):
            raise AttributeError(f"{name}: connect signals by their signature")
        return adaptPositionalCall(method)

    def __setattr__(self, name, value):
        meta = self.raw.metaObject()
        index = meta.indexOfProperty(name)
        if index < 0 or not meta.property(index).isWritable():
            raise AttributeError(f"{meta.className()} has no writable property {name!r}")
        expectedType = {"bool": bool, "int": int, "QString": str}.get(
            meta.property(index).typeName()
        )
        if expectedType and type(value) is not expectedType:
            raise TypeError(f"{name} takes {expectedType.__name__}, not {value!r}")
        assert self.raw.setProperty(name, value)

    def connect(self, signature, slot):
        name, _, parameters = signature.rstrip(")").partition("(")
        declared = getattr(self.raw, "signatures", ())
        if signature not in declared and self.raw.metaObject().indexOfSignal(signature) < 0:
            raise ValueError(f"no signal {signature}")
        count = len(parameters.split(",")) if parameters else 0
        call = captureSlotErrors(slot)
        adapters = [lambda: call(), lambda a: call(a), lambda a, b: call(a, b)]
        getattr(self.raw, name).connect(adapters[count])


class QtClassProxy:
    def __init__(self, raw):
        self._raw = raw

    def __mro_entries__(self, bases):
        return (self._raw,)

    def __call__(self, *arguments):
        return adaptPositionalCall(self._raw)(*arguments)

    def __getattr__(self, name):
        member = getattr(self._raw, name)
        return adaptPositionalCall(member) if callable(member) else member


class QTimerClassProxy(QtClassProxy):
    def singleShot(self, milliseconds, slot):
        raise AttributeError("Slicer's singleShot leaks its callback: use `callDeferred`")


def installQtModule():
    qt = types.ModuleType("qt")

    def findQtClass(name):
        for module in (QtWidgets, QtGui, QtCore):
            if name.startswith("Q") and hasattr(module, name):
                return QtClassProxy(getattr(module, name))
        raise AttributeError(name)

    qt.__getattr__ = findQtClass
    qt.QTimer = QTimerClassProxy(QtCore.QTimer)
    sys.modules["qt"] = qt
    return qt
