"""How much a file may hold, so that none can exhaust the memory or flood a message."""

MOST_BYTES = 200_000_000
"""On disk, and again when unpacked."""
MOST_TABLE_BYTES = 2_000_000_000
"""For a table of samples that is no workbook."""
MOST_TABLE_CELLS = 50_000_000
MOST_ROWS = 2_000_000
MOST_ODS_ROWS = 1_048_576
"""As in LibreOffice and Excel."""
MOST_ROWS_TO_HEADER = 50
MOST_COLUMNS = 16_384
MOST_LINE_CHARACTERS = 1_000_000
"""In a cell too."""
MOST_RECORD_CHARACTERS = 10_000_000
"""In one record of a JSON file, or one tag of an XML file."""
MOST_XML_DEPTH = 100
MOST_ID_CHARACTERS = 10_000
"""Signed URLs run to a few thousand."""
MOST_NAME_CHARACTERS = 1_000
"""In a class name, an author, a key or a request id."""
MOST_WORKBOOK_CELLS = 20_000_000
"""Blank ones too, up to each worksheet's last filled row and column."""
MOST_WORKBOOK_MEMORY = 1_000_000_000
