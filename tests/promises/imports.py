"""Which module of a Rust crate uses which, read from the source."""

import graphlib
import re
from collections import defaultdict

COMMENTS_AND_LITERALS = r"""//.*|\bb?r(#*)"[\s\S]*?"\1|'\\?.'|"(?:\\[\s\S]|[^"\\])*\""""
UNIT_TESTS = r"(?ms)^#\[cfg\(test\)\]\s*mod \w+ \{.*?^\}"


def leaves(tokens, prefix=()):
    """Consumes a use tree, and yields each name that it binds with its path."""
    token = tokens.pop(0)
    if token == "{":
        while tokens[0] != "}":
            yield from leaves(tokens, prefix)
            if tokens[0] == ",":
                tokens.pop(0)
        tokens.pop(0)
        return
    path = prefix if token == "self" and prefix else (*prefix, token)
    after = tokens.pop(0) if tokens[:1] in (["::"], ["as"]) else None
    if after == "::":
        yield from leaves(tokens, path)
    else:
        yield (tokens.pop(0) if after else path[-1]), path


class Crate:
    """A module is a tuple of names. Passing a name on with `pub use` is no use of it."""

    def __init__(self, source):
        self.names, self.paths = {}, {}
        for file in sorted(source.rglob("*.rs")):
            parts = file.relative_to(source).with_suffix("").parts
            if parts != ("main",) and "tests" not in parts:
                self.read(parts[:-1] if parts[-1] in ("mod", "lib") else parts, file.read_text())

    def read(self, module, text):
        code = re.sub(UNIT_TESTS, "", re.sub(COMMENTS_AND_LITERALS, "", text))
        use = r"(\bpub(?:\([^)]*\))? )?\buse ([^;]*);"
        rest = re.sub(use + r"|\bpub\([^)]*\)|\bmod \w+;", "", code)
        words = set(re.findall(r"\w+", rest))
        names = self.names[module] = {}
        paths = self.paths[module] = {
            tuple(path.split("::")) for path in re.findall(r"\w+(?:::\w+)+", rest)
        }
        for public, tree in re.findall(use, code):
            for name, path in leaves(re.findall(r"\w+|::|\S", tree)):
                names[name] = path
                if not public or name in words:
                    paths.add(path)

    def home(self, module, path):
        """The module that defines what a path names, or None for another crate's."""
        for at, name in enumerate(path):
            if name in ("crate", "super", "self"):
                module = {"crate": (), "super": module[:-1], "self": module}[name]
            elif (*module, name) in self.names:
                module = (*module, name)
            elif (bound := self.names[module].get(name, (name,)))[0] != name:
                return self.home(module, (*bound, *path[at + 1 :]))
            else:
                return module if at else None
        return module

    def uses(self):
        for module, paths in self.paths.items():
            homes = {self.home(module, path) for path in paths} - {None, module}
            yield from ((module, home) for home in sorted(homes))

    def circles(self):
        """A circle for each folder that has one among its files, its folders and its mod.rs."""
        folders = defaultdict(lambda: defaultdict(set))
        for user, used in self.uses():
            user, used = (*user, "mod"), (*used, "mod")
            depth = next(at for at, name in enumerate(user) if name != used[at])
            folders[user[:depth]][used[depth]].add(user[depth])
        for folder, users in folders.items():
            try:
                graphlib.TopologicalSorter(users).prepare()
            except graphlib.CycleError as circle:
                yield "/".join(folder), circle.args[1][::-1]
