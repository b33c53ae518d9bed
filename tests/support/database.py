from django.db import connection


def everything_stored():
    """Every row of every table, as text."""
    with connection.cursor() as cursor:
        tables = connection.introspection.table_names()
        return str([cursor.execute(f'SELECT * FROM "{table}"') and cursor.fetchall() for table in tables])
