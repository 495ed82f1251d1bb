"""Running a researcher's file, with just those modules that it imports from beside it."""

import ast
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path, PurePosixPath
from types import CodeType, ModuleType

from undercroft.errors import UndercroftError, require
from undercroft.system.interrupts import exits_refused

Sources = Mapping[str, bytes]
"""Files by their relative paths, such as `layers/attention.py`."""


def run_file(path: Path, *, afresh: bool = False) -> ModuleType:
    """Once for each version of it, unless `afresh`."""
    require(path.is_file(), f"{path} does not exist.")
    source = path.read_bytes()
    modules = modules_of(path)
    make_importable(path, modules)
    name = f"undercroft_user_{hashlib.sha256(repr((source, modules)).encode()).hexdigest()[:16]}"
    if afresh or name not in sys.modules:
        # Compiled from the bytes just read: an import could find stale bytecode, and would write some.
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path.resolve())
        try:
            with exits_refused(str(path)):
                exec(compile(source, module.__file__, "exec"), vars(module))
        except BaseException as error:
            del sys.modules[name]
            if isinstance(error, ModuleNotFoundError):
                raise UndercroftError(
                    f"{path} imports {error.name}, which is not found. Install it, or put its folder on PYTHONPATH."
                ) from error
            raise
    return sys.modules[name]


def forget_own_modules(names: Iterable[str]) -> None:
    """The next import of each runs it again. Installed libraries stay, as many cannot be loaded twice."""
    libraries = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    files = {name: getattr(sys.modules.get(name), "__file__", None) or "" for name in names}
    compiled = {name.partition(".")[0] for name, file in files.items() if file.endswith(".so")}
    for name, file in files.items():
        stays = name.partition(".")[0] in ("undercroft", *compiled)
        if file and not stays and not any(Path(file).is_relative_to(folder) for folder in libraries):
            del sys.modules[name]


def kept_folder(path: Path) -> Path:
    """Where a copy of a file has the copies of its modules. No module can have this name."""
    return path.with_name(f"{path.stem}-modules")


def modules_of(path: Path) -> Sources:
    """All that its import statements reach in its folder, wherever they stand. Nothing is run."""
    if kept_folder(path).is_dir():
        return kept_modules(path)
    folder = path.resolve().parent
    found: dict[str, bytes] = {}
    waiting = list(_imported(path.read_bytes(), ()))
    while waiting:
        parts = waiting.pop()
        stem = "/".join(parts)
        name = next((n for n in (f"{stem}/__init__.py", f"{stem}.py") if (folder / n).is_file()), None)
        if name and name not in found and not _is_library(parts[0], folder):
            found[name] = (folder / name).read_bytes()
            waiting += _imported(found[name], PurePosixPath(name).parent.parts)
    return dict(sorted(found.items()))


def kept_modules(path: Path) -> Sources:
    folder = kept_folder(path)
    files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*.py") if file.is_file()}
    return {name: files[name].read_bytes() for name in sorted(files)}


def make_importable(path: Path, modules: Sources) -> None:
    """From now on their names mean these sources, though the process may have imported other versions."""
    folder = kept_folder(path).resolve() if kept_folder(path).is_dir() else path.resolve().parent
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # last, so that nothing there hides a library
        _FINDER.added_folders.add(str(folder))
    wanted = {_module_name(name): (folder / name, source) for name, source in modules.items()}
    if any(name in sys.modules and _source(sys.modules[name]) != wanted[name][1] for name in wanted):
        tops = {name.partition(".")[0] for name in wanted}  # all, as each may hold parts of another
        for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
            del sys.modules[name]
    _FINDER.files |= wanted
    if wanted and _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def _imported(source: bytes, package: Sequence[str]) -> Iterator[Sequence[str]]:
    """The parts of each name that may be a module, and of the packages above it."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # Python reports it, if the file is ever run
        return
    for node in nodes:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        above: list[str] = []
        if isinstance(node, ast.ImportFrom):
            above += package[: len(package) + 1 - node.level] if node.level else ()
            above += node.module.split(".") if node.module else ()
        for alias in node.names:
            parts = [*above, *alias.name.split(".")]
            yield from (parts[:length] for length in range(1, len(parts) + 1))


def _is_library(name: str, folder: Path) -> bool:
    if name in sys.stdlib_module_names or name == __name__.partition(".")[0]:
        return True
    usual = PathFinder.find_spec(name, [entry for entry in sys.path if entry not in _FINDER.added_folders])
    if usual is None or usual.origin is None:
        return False
    file = Path(usual.origin)
    return (file.parents[1] if file.stem == "__init__" else file.parent).resolve() != folder


def _module_name(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _source(module: ModuleType) -> bytes | None:
    loader = getattr(module, "__loader__", None)
    return loader.source if isinstance(loader, _Loader) else _contents(getattr(module, "__file__", None))


def _contents(file: str | None) -> bytes | None:
    return Path(file).read_bytes() if file and Path(file).is_file() else None


class _Loader(SourceFileLoader):
    """Compiles the bytes that were read. The usual loader could find stale bytecode, and would write some."""

    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self.source = source

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.source, self.path, "exec")


class _Finder:
    def __init__(self) -> None:
        self.files: dict[str, tuple[Path, bytes]] = {}
        self.added_folders: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.files:
            return None
        file, source = self.files[name]
        if not path:
            path = [entry for entry in sys.path if entry not in self.added_folders]
        usual = PathFinder.find_spec(name, path)
        if usual and usual.origin and _contents(usual.origin) == source:
            file = Path(usual.origin)  # the original may have data files beside it
        return spec_from_file_location(name, file, loader=_Loader(name, str(file), source))


_FINDER = _Finder()
