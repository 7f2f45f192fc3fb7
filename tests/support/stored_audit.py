"""A long audit log, made inside PostgreSQL."""

from sqlalchemy import text

FILL = """
INSERT INTO audit_entries
    (at, username, is_anonymous, address, action, target, detail, outcome, error, count)
SELECT now() - (:count - n) * interval '5 seconds', 'user' || n % 50, false, '192.0.2.' || n % 250,
    (ARRAY['submit_job', 'stop_job', 'delete_job'])[n % 3 + 1], 'user' || n % 50 || '~train-' || n,
    '', 'done', '', 1
FROM generate_series(1, :count) AS n
"""


def store_audit_entries(database, count):
    with database.transaction() as session:
        session.execute(text(FILL), {"count": count})
        session.execute(text("ANALYZE audit_entries"))
