"""Reading and writing users' files: tables, workbooks, JSON, fastText, ARFF and plain text.

Start at `rows.read_rows`. It asks `forms` to choose a reader, `columns` to find the id, text and
labels, and `cells` to split lists of labels. `labelled.read_dataset` collects the rows into a
`Dataset`, `writing` writes results, and `extending` adds them to a copy of the user's own file.
"""
