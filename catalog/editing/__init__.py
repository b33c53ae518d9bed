"""The one editor, the kinds of item that it stores, bundles and history."""
