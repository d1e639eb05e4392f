"""Alembic's entry point. `phalanx db upgrade` hands it an open transaction and the settings."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    version_table_schema=context.config.attributes["settings"].table_schema,
)
with context.begin_transaction():
    context.run_migrations()
