"""Brings a database to the newest schema."""

from dataclasses import replace

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

from phalanx.adapters.postgres.database import Database, quoted
from phalanx.adapters.postgres.rights import grant_service_rights, require_usage
from phalanx.bundled import bundled
from phalanx.config.settings import PostgresSettings


async def upgrade(settings: PostgresSettings, revision: str = "head") -> None:
    """All of it commits or none does, and two runs at once take turns."""

    def migrate(connection: Connection) -> None:
        config = Config(attributes={"connection": connection, "settings": settings})
        config.set_main_option("script_location", str(bundled("migrations")).replace("%", "%%"))
        command.upgrade(config, revision)

    if settings.migration_url:
        login = await _services_login(settings)
        owner = replace(settings, url=settings.migration_url)
        database = Database(owner, timeout_seconds=None, field="postgres.migrationUrl")
    else:
        login, database = None, Database(settings, timeout_seconds=None)
    try:
        async with database.transaction() as transaction:
            await transaction.run("SET LOCAL idle_in_transaction_session_timeout = 0")
            await transaction.run("SELECT pg_advisory_xact_lock(hashtext('phalanx migration'))")
            await require_usage(transaction, settings)
            for schema in (settings.table_schema, settings.view_schema):
                # IF NOT EXISTS would still need the right to create one, which an administrator may withhold.
                if not await transaction.value("SELECT true FROM pg_namespace WHERE nspname = $1", schema):
                    await transaction.run(f"CREATE SCHEMA {quoted(schema)}")
            await transaction.connection.run_sync(migrate)
            if login is not None:
                await grant_service_rights(transaction, settings, login)
    finally:
        await database.close()


async def _services_login(settings: PostgresSettings) -> str:
    """The server is asked, since a pooler or a variable may have a say in it."""
    database = Database(settings)
    try:
        return str((await database.rows("SELECT current_user"))[0][0])
    finally:
        await database.close()
