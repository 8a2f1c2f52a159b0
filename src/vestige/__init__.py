"""Vestige finds what a language model can still recover after it was told to forget.

`__init__.pyi` lists the public interface. Each name is imported on first use, so that `import vestige` costs nothing.
"""

from importlib import import_module

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# The subpackage `vestige.audit` would take the function's name when it is first imported. So that is done here.
import_module("vestige.audit")
del globals()["audit"]
