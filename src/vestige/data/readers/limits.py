"""The most that a file may hold. docs/input.md states the same figures."""

MAX_BYTES = 4 * 2**30
"""Size of a file, after decompression."""

MAX_WHOLE_BYTES = 256 * 2**20
"""Size of a document that cannot be read piece by piece, such as a PDF or one JSON value."""

MAX_NESTING = 5
"""Archives and attachments inside each other."""

MAX_RATIO = 200
"""How many times its own size a compressed file may unpack to. Real graphs stay under 50."""

RATIO_FREE_BYTES = 16 * 2**20
"""Up to this unpacked size, any ratio passes."""

MAX_FIELD = 100_000
"""Characters in a name, a cell or a JSON string."""

MAX_LINE = 1_000_000
"""Characters in a line of a table."""

MAX_COLUMNS = 16_384
"""Cells in a row, as in Excel."""

MAX_DEPTH = 100
"""Levels of nesting in JSON."""

MAX_CELLS = 50_000_000
"""Rows times columns of a worksheet, from A1 to its last value."""

FIELD_TOO_LONG = f"a field is longer than the limit of {MAX_FIELD:,} characters"
