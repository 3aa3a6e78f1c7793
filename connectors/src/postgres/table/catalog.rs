//! What the server's catalog says of a table, and creating one that is missing.

use swiftwater_engine::{Error, Result};
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use super::names::{TableName, quote};
use super::types::BaseType;
use crate::postgres::server::{Attempt, Connection, Remedy};

const TABLE: &str = "
    SELECT c.oid, c.relkind IN ('r', 'p') AS is_table, coalesce(NOT i.indimmediate, false) AS key_is_deferrable,
           has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'INSERT') AS may_insert,
           has_any_column_privilege(c.oid, 'UPDATE') AND has_any_column_privilege(c.oid, 'SELECT') AS may_update,
           ARRAY(SELECT attname::text FROM unnest(i.indkey::int2[]) WITH ORDINALITY AS k (number, place)
                 JOIN pg_attribute ON attrelid = c.oid AND attnum = number
                 WHERE place <= i.indnkeyatts ORDER BY place) AS primary_key
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_index i ON i.indrelid = c.oid AND i.indisprimary
    WHERE n.nspname = $1 AND c.relname = $2";

/// Follows each column's domains down to a base type.
const COLUMNS: &str = "
    WITH RECURSIVE typed (number, type_id, modifier) AS (
        SELECT attnum, atttypid, atttypmod FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT number, typbasetype, typtypmod FROM typed JOIN pg_type t ON t.oid = type_id AND t.typtype = 'd')
    SELECT attname::text AS name, attgenerated <> '' AS generated, attidentity = 'a' AS always_identity,
           atthasdef OR attidentity <> '' OR declared.typdefault IS NOT NULL AS has_default,
           attnotnull OR declared.typnotnull AS not_null,
           nspname::text AS type_schema, base.typname::text AS type_name, base.typcategory::text AS category,
           format_type(base.oid, modifier) AS sized_type
    FROM typed JOIN pg_attribute ON attrelid = $1 AND attnum = number
    JOIN pg_type declared ON declared.oid = atttypid
    JOIN pg_type base ON base.oid = type_id AND base.typtype <> 'd'
    JOIN pg_namespace n ON n.oid = base.typnamespace
    ORDER BY number";

const MAY_CREATE: &str = "
    SELECT coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1),
                    has_database_privilege(current_database(), 'CREATE'))";

/// What `$1.$2` would name if the letter case of its table or its schema did not count.
const NAMESAKES: &str = "
    SELECT nspname || '.' || relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE (lower(nspname), lower(relname)) = (lower($1), lower($2)) AND (nspname, relname) <> ($1, $2)
      AND relkind IN ('r', 'p')
    UNION ALL
    SELECT nspname || '.' || $2 FROM pg_namespace
    WHERE lower(nspname) = lower($1) AND NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)";

pub struct Table {
    pub columns: Vec<Column>,
    pub primary_key: Vec<String>,
    pub key_is_deferrable: bool,
    pub may_update: bool,
}

pub struct Column {
    pub name: String,
    pub base_type: BaseType,
    pub generated: bool,
    pub always_identity: bool,
    pub has_default: bool,
    pub not_null: bool,
}

pub async fn inspect(connection: &Connection, name: &TableName) -> Attempt<Option<Table>> {
    let found = connection.query(TABLE, &[(&name.schema, Type::TEXT), (&name.name, Type::TEXT)]).await?;
    let Some(table) = found.first() else { return Ok(None) };
    if !table.try_get::<_, bool>("is_table")? {
        return Err(Error::invalid(format!("{name} is a view or some other relation, and not a table")).into());
    }
    if !table.try_get::<_, bool>("may_insert")? {
        let error = Error::external(format!("this role may not insert into {name}"));
        return Err(error.with_help("grant it USAGE on the schema and INSERT on the table").into());
    }
    let columns = connection.query(COLUMNS, &[(&table.try_get::<_, u32>("oid")?, Type::OID)]).await?;
    Ok(Some(Table {
        columns: columns.iter().map(column).collect::<Result<_, _>>()?,
        primary_key: table.try_get("primary_key")?,
        key_is_deferrable: table.try_get("key_is_deferrable")?,
        may_update: table.try_get("may_update")?,
    }))
}

fn column(row: &Row) -> Result<Column, tokio_postgres::Error> {
    Ok(Column {
        name: row.try_get("name")?,
        base_type: BaseType {
            schema: row.try_get("type_schema")?,
            name: row.try_get("type_name")?,
            category: row.try_get("category")?,
            sized: row.try_get("sized_type")?,
        },
        generated: row.try_get("generated")?,
        always_identity: row.try_get("always_identity")?,
        has_default: row.try_get("has_default")?,
        not_null: row.try_get("not_null")?,
    })
}

pub async fn check_creatable(connection: &Connection, name: &TableName) -> Attempt<()> {
    // `CREATE TABLE Totals` makes `totals`. Its owner would not look for the rows in a second table.
    let parts: [(&(dyn ToSql + Sync), _); _] = [(&name.schema, Type::NAME), (&name.name, Type::NAME)];
    if let Some(row) = connection.query(NAMESAKES, &parts).await?.first() {
        let namesake: &str = row.try_get(0)?;
        let error = Error::invalid(format!("{name} does not exist, and the letter case of a name counts"));
        return Err(error.with_help(format!("did you mean `{namesake}`? If not, create the table yourself")).into());
    }
    for row in connection.query(MAY_CREATE, &[(&name.schema, Type::TEXT)]).await? {
        if !row.try_get::<_, bool>(0)? {
            let error = Error::external(format!("{name} does not exist, and this role may not create it"));
            return Err(error.with_help(format!("create it, or grant CREATE on the schema {}", name.schema)).into());
        }
    }
    Ok(())
}

/// Creates the table if it is missing, and its schema too. `on_creation` then runs in the same transaction.
pub async fn ensure(
    connection: &Connection,
    name: &TableName,
    definition: &str,
    on_creation: Option<&str>,
) -> Attempt<Table> {
    if let Some(table) = inspect(connection, name).await? {
        return Ok(table);
    }
    connection.begin().await?;
    // `IF NOT EXISTS` fails when two sessions race, so creators take turns.
    let turn = "SELECT pg_advisory_xact_lock(hashtext('swiftwater'), hashtext($1))::text";
    connection.query(turn, &[(&name.schema, Type::TEXT)]).await?;
    if inspect(connection, name).await?.is_none() {
        let schemas = "SELECT FROM pg_namespace WHERE nspname = $1";
        let schema_is_missing = connection.query(schemas, &[(&name.schema, Type::TEXT)]).await?.is_empty();
        let mut sql = if schema_is_missing { format!("CREATE SCHEMA {};", quote(&name.schema)) } else { String::new() };
        sql += &format!("CREATE TABLE IF NOT EXISTS {} ({definition});", name.quoted());
        sql.extend(on_creation);
        connection.run(&sql).await.map_err(|mut failure| {
            // Another program does not take turns, and its table breaks a unique index of the catalog.
            if failure.remedy == Remedy::FindRow {
                failure.remedy = Remedy::RetryBriefly;
            }
            failure
        })?;
    }
    connection.end("COMMIT").await?;
    Ok(inspect(connection, name).await?.ok_or_else(|| Error::external(format!("{name} was dropped at once")))?)
}
