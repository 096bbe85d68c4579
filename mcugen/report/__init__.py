"""A workflow's result as a table, JSON, JUnit or HTML."""
