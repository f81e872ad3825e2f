"""One module per file format. A reader raises an `InputError` that names an unreadable file."""
