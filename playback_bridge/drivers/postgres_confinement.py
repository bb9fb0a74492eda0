"""Keeping recorded SQL inside a scratch database, by PostgreSQL's own privileges.

PostgreSQL runs an application's functions when it plans, builds an index, or takes a row, and a function can do all
that its caller can. So three things hold before any recorded SQL is sent:

1. It runs as a role that has no privilege outside the database. It is called from a SECURITY DEFINER function, inside
   which the server refuses any change of role.
2. That role owns the database's objects, since some code runs as an object's owner.
3. What needs no privilege to reach out is switched off: dblink and other native code, foreign servers, and triggers.
"""

from __future__ import annotations

from typing import Any

from .engine import Forbidden, Rejected
from .postgres_connection import Connection, rejecting, run

SCHEMA = "retroscope_playback"

_FUNCTION = f"""
CREATE FUNCTION {SCHEMA}.confined(statement text, has_result boolean) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    result json;
    itself oid := '{SCHEMA}.confined'::regproc;
    version xid := (SELECT xmin FROM pg_catalog.pg_proc WHERE oid = itself);
BEGIN
    IF has_result THEN EXECUTE statement INTO result; ELSE EXECUTE statement; END IF;
    SET CONSTRAINTS ALL IMMEDIATE; -- a deferred trigger would run at the commit, outside this function
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_proc WHERE oid = itself AND xmin = version) THEN
        RAISE insufficient_privilege; -- the role owns this function, but must not change it
    END IF;
    RETURN result;
END $$
"""
# Native code is kept where it is the server's own, promises to write nothing (IMMUTABLE or STABLE), or is of an
# extension that anyone may install or that only reads. What the server or an extension withholds is withheld again.
_UNSAFE_FUNCTIONS = """
SELECT p.oid FROM pg_proc p JOIN pg_language l ON l.oid = prolang
LEFT JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = (p.tableoid, p.oid, 'e')
LEFT JOIN pg_extension e ON e.oid = d.refobjid
LEFT JOIN pg_init_privs i ON (i.classoid, i.objoid) = (p.tableoid, p.oid)
WHERE i.initprivs IS NOT NULL AND NOT EXISTS (SELECT FROM aclexplode(i.initprivs) WHERE grantee = 0)
    OR p.oid >= 16384 AND prokind <> 'a' AND CASE
        WHEN lanpltrusted THEN prosecdef AND e.oid IS NOT NULL
        WHEN e.extname IN ('pg_stat_statements', 'postgres_fdw')
            OR e.extname IN (SELECT name FROM pg_available_extension_versions WHERE trusted) THEN false
        ELSE lanname NOT IN ('c', 'internal') OR provolatile = 'v' END
"""
# Each query gives the statements that are still needed. Event triggers go first, since the others would fire them.
_STEPS = (
    "SELECT format('ALTER EVENT TRIGGER %I DISABLE', evtname) FROM pg_event_trigger WHERE evtenabled <> 'D'",
    # Without a user mapping postgres_fdw plans, and cannot connect. Nothing is known of other wrappers.
    """SELECT format('DROP USER MAPPING FOR %s SERVER %I',
        CASE umuser WHEN 0 THEN 'PUBLIC' ELSE quote_ident(usename) END, srvname) FROM pg_user_mappings
    UNION ALL SELECT format('ALTER SERVER %I OPTIONS (DROP use_remote_estimate)', srvname)
    FROM pg_foreign_server, pg_options_to_table(srvoptions) WHERE option_name = 'use_remote_estimate'
    UNION ALL SELECT format('ALTER FOREIGN TABLE %s OPTIONS (DROP use_remote_estimate)', ftrelid::regclass)
    FROM pg_foreign_table, pg_options_to_table(ftoptions) WHERE option_name = 'use_remote_estimate'
    UNION ALL SELECT format('ALTER FOREIGN DATA WRAPPER %I NO HANDLER', fdwname)
    FROM pg_foreign_data_wrapper JOIN pg_proc p ON p.oid = fdwhandler WHERE prosrc <> 'postgres_fdw_handler'""",
    """SELECT format('REVOKE ALL ON ROUTINE %s FROM PUBLIC, {role} CASCADE', oid::regprocedure) FROM ({unsafe}) unsafe
    WHERE has_function_privilege('{role}', oid, 'EXECUTE')""",
    # A trigger calls its function whatever the privileges. Others stay, disabled, for the jobs that name them.
    """SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM pg_trigger
    WHERE tgfoid IN ({unsafe}) AND tgparentid = 0""",
    """SELECT format('ALTER TABLE ONLY %s DISABLE TRIGGER %I', tgrelid::regclass, tgname)
    FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
    WHERE tgenabled <> 'D' AND relkind <> 'v' AND (NOT tgisinternal OR tgfoid >= 16384)""",
    """SELECT format('ALTER %s %s OWNER TO {role}', replace(type, 'aggregate', 'routine'), identity) FROM (
        SELECT 1 AS turn, tableoid, oid, nspowner AS owner FROM pg_namespace
        WHERE nspname !~ '^(pg_|information_schema$|{schema}$)'
            AND (pg_has_role(nspowner, 'USAGE') OR NOT has_schema_privilege('{role}', oid, 'CREATE'))
        UNION ALL SELECT 2, tableoid, oid, relowner FROM pg_class
        WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND relpersistence <> 't'
        UNION ALL SELECT 2, tableoid, oid, typowner FROM pg_type WHERE oid >= 16384
            AND (typtype IN ('d', 'e', 'r') OR typrelid IN (SELECT oid FROM pg_class WHERE relkind = 'c'))
        UNION ALL SELECT 2, tableoid, oid, proowner FROM pg_proc WHERE oid >= 16384 AND oid NOT IN ({unsafe})
    ) owned, pg_identify_object(owned.tableoid, owned.oid, 0)
    WHERE owner <> '{role}'::regrole AND NOT EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid) = (owned.tableoid, owned.oid)
            AND (deptype = 'e' AND type NOT IN ('table', 'schema') OR type = 'sequence' AND deptype IN ('a', 'i')))
    ORDER BY turn""",
)
# pg_shdepend only says who owns the scratch database's objects.
_SHARED_WRITES = """
SELECT coalesce(sum(n_tup_ins + n_tup_upd + n_tup_del), 0) FROM pg_stat_xact_sys_tables s
JOIN pg_class c ON c.oid = relid WHERE relisshared AND s.relname <> 'pg_shdepend'
"""


def powerless_role(connection: Connection) -> str:
    """Return a built-in role that can change nothing on the server. Making one would itself be a change."""
    return "pg_database_owner" if connection.info.server_version >= 140_000 else "pg_read_all_settings"


def options_against_login_triggers(connection: Connection, snapshot: str | None) -> str:
    """Return what to connect to a copy of the snapshot with. A login trigger runs before anything can disable it."""
    flagged = "SELECT 1 FROM pg_database WHERE datname = %s AND dathasloginevt"
    has_one = connection.info.server_version >= 170_000 and run(connection, flagged, snapshot)
    return "-c event_triggers=off" if has_one else ""


class Confinement:
    """Takes over a connection to a new scratch database. Raises `Rejected` if its user cannot make it safe."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._role = connection, powerless_role(connection)
        ((path,),) = run(connection, "SHOW search_path")
        self._search("")
        self._disarm()
        run(connection, f"CREATE SCHEMA {SCHEMA}; {_FUNCTION}; GRANT ALL ON SCHEMA {SCHEMA} TO {self._role}")
        run(connection, f"ALTER FUNCTION {SCHEMA}.confined OWNER TO {self._role}; SET ROLE {self._role}")
        self._search(path)

    def run(self, sql: str) -> None:
        """Raise `Forbidden` if the statement needs more than the role has. That aborts no open transaction."""
        self._call(sql, has_result=False)

    def explain(self, sql: str) -> Any:
        """Return the result of an EXPLAIN in JSON, and undo whatever planning wrote."""
        return self._call(sql, has_result=True)

    def read(self, sql: str) -> Any:
        """Return the one JSON value that a query gives. The server refuses any write."""
        with rejecting(self._connection), self._connection.transaction(force_rollback=True):
            run(self._connection, "SET LOCAL transaction_read_only = on")
            return self._call(sql, has_result=True)

    def install(self, sql: str) -> None:
        """Create an extension or a function with the user's own privileges, and then switch off what it brought."""
        connection = self._connection
        with rejecting(connection), connection.transaction():
            ((path,),), before = run(connection, "SHOW search_path"), run(connection, _SHARED_WRITES)
            run(connection, "SET ROLE NONE")
            run(connection, sql)
            self._search("")
            if run(connection, _SHARED_WRITES) != before:
                raise Forbidden("it would change the whole server, and not only the scratch database")
            self._disarm()
            run(connection, f"SET ROLE {self._role}")
            self._search(path)

    def _call(self, sql: str, *, has_result: bool) -> Any:
        with rejecting(self._connection), self._connection.transaction(force_rollback=has_result):
            ((result,),) = run(self._connection, f"SELECT {SCHEMA}.confined(%s, %s)", sql, has_result)
        return result

    def _search(self, path: str) -> None:
        run(self._connection, "SELECT pg_catalog.set_config('search_path', %s, false)", path)

    def _disarm(self) -> None:
        for step in _STEPS:
            query = step.format(role=self._role, schema=SCHEMA, unsafe=_UNSAFE_FUNCTIONS)
            needed = run(self._connection, query)
            for (statement,) in needed:
                try:
                    run(self._connection, statement)
                except Forbidden:
                    raise _beyond_the_user(statement) from None
            # Where the user may not revoke, PostgreSQL only warns.
            if needed and (left := run(self._connection, query)):
                raise _beyond_the_user(left[0][0])


def _beyond_the_user(statement: str) -> Rejected:
    return Rejected(
        f"to keep replay inside its scratch database, it must run `{statement}` there, and this user may not. "
        "Connect as a superuser, or as the owner of all that the snapshot holds"
    )
