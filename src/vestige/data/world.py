"""The built-in graph of well-known facts: landmarks, cities, regions, countries, languages and currencies."""

from pathlib import Path

WORLD = Path(__file__).parent / "builtin" / "world.tsv"
WORLD_ALIASES = {
    "United States": ("USA", "U.S.", "United States of America"),
    "United Kingdom": ("UK", "U.K.", "Britain"),
    "Netherlands": ("Holland",),
    "South Korea": ("Korea",),
}
