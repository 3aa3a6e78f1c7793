//! The SQL that makes the server log whole old rows. It locks each table for a moment, so it is run only on request.

use postgres_protocol::escape::escape_literal;
use xxhash_rust::xxh3::xxh3_64;

/// The trigger has a schema of its own, since the feed's role may not be the superuser who runs this.
pub fn sql(schema: &str) -> String {
    let name = format!("full_identity_{:016x}", xxh3_64(schema.as_bytes()));
    let schema = escape_literal(schema);
    let quote = (0..).map(|nth| format!("$q{nth}$")).find(|quote| !schema.contains(quote)).expect("there is no end");
    let alter = |also: &str| {
        format!(
            "{quote}
DECLARE target regclass;
BEGIN
  FOR target IN
    SELECT c.oid FROM pg_class c
    JOIN pg_class root ON root.oid = coalesce(pg_partition_root(c.oid), c.oid)
    JOIN pg_namespace n ON n.oid = root.relnamespace
    WHERE nspname = {schema} AND c.relkind = 'r' AND c.relreplident <> 'f'{also}
  LOOP
    EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', target);
  END LOOP;
END {quote}"
        )
    };
    let created =
        "\n      AND c.oid IN (SELECT objid FROM pg_event_trigger_ddl_commands() WHERE object_type = 'table')";
    format!(
        "BEGIN;
-- Give up, rather than keep the application waiting behind a lock.
SET LOCAL lock_timeout = '1s';

-- The present tables.
DO {present};

-- Future ones. Only a superuser can create the trigger.
CREATE SCHEMA IF NOT EXISTS swiftwater_triggers;
CREATE OR REPLACE FUNCTION swiftwater_triggers.{name}() RETURNS event_trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS {future};
DROP EVENT TRIGGER IF EXISTS swiftwater_{name};
CREATE EVENT TRIGGER swiftwater_{name} ON ddl_command_end
  WHEN TAG IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE SCHEMA')
  EXECUTE FUNCTION swiftwater_triggers.{name}();
COMMIT;",
        present = alter(""),
        future = alter(created),
    )
}
