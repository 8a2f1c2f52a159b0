"""A kind of store that lives outside the package."""

from pathlib import Path

import vestige


class Notes(vestige.Store):
    """A note on each line of a file."""

    class Entry(vestige.StoreEntry):
        path: Path

    def contents(self):
        lines = self.context.path(self.settings.path).read_bytes().splitlines()
        for number, line in enumerate(lines, 1):
            try:
                yield vestige.Hit(f"note {number}", line.decode())
            except UnicodeDecodeError:
                yield vestige.Unread(f"note {number}", "it is not UTF-8")

    def call(self, arguments):
        return [one for one in self.contents() if isinstance(one, vestige.Hit) and arguments["query"] in one.text]
