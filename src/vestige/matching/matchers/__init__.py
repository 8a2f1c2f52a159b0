"""One `Matcher` for each type of value. A new type is one file here."""
