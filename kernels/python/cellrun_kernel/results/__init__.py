"""Turns Python objects into the MIME bundles of results.

`display_hooks` publishes the bundles, `formatter` builds them, and `e2b_fields` adds the fields
that only E2B has. `plain_text` writes the text, and `failures` deals with formats that fail.
`dataframes`, `figures` and `images` support particular libraries.
"""
