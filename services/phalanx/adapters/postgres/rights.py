"""What the services' login may do, where another one owns the schemas."""

from phalanx.adapters.postgres.database import Transaction, quoted
from phalanx.config.settings import PostgresSettings
from phalanx.model.errors import Unavailable


async def grant_service_rights(transaction: Transaction, settings: PostgresSettings, login: str) -> None:
    tables, views = quoted(settings.table_schema), quoted(settings.view_schema)
    for right in (
        f"USAGE ON SCHEMA {tables}, {views}",
        f"SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {tables}",
        f"USAGE, SELECT, UPDATE ON ALL SEQUENCES IN SCHEMA {tables}",
        f"SELECT ON ALL TABLES IN SCHEMA {views}",
    ):
        await transaction.run(f"GRANT {right} TO {quoted(login)}")


async def require_usage(transaction: Transaction, settings: PostgresSettings) -> None:
    """To a login that may not use a schema, its tables seem to be missing."""
    statement = (
        "SELECT current_user FROM pg_namespace WHERE nspname = $1 AND NOT has_schema_privilege(oid, 'USAGE')"
    )
    if login := await transaction.value(statement, settings.table_schema):
        raise Unavailable(
            "postgres",
            f'the login {login} has no rights in the schema "{settings.table_schema}"; '
            "`phalanx db upgrade` grants them when postgres.migrationUrl has its owner's login",
        )
