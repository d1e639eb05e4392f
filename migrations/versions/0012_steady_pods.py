"""Lets a large job's row list its steady pods. One that exists already gets its list at its next change."""

from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.execute("ALTER TABLE jobs ADD steady JSONB NOT NULL DEFAULT 'null'")
