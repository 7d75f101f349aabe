//! Where the databases' SQL differs.

use std::{fmt, str::FromStr};

use crate::error::{Error, Result};

/// A kind of database. It prints as `postgres`, `mysql` or `sqlite`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// PostgreSQL.
    Postgres,
    /// MySQL or MariaDB.
    MySql,
    /// SQLite.
    Sqlite,
}

impl Dialect {
    /// The statements that create the tables, for your migrations. They are safe to repeat.
    pub fn schema(self) -> &'static str {
        match self {
            Self::Postgres => include_str!("schema/postgres.sql"),
            Self::MySql => include_str!("schema/mysql.sql"),
            Self::Sqlite => include_str!("schema/sqlite.sql"),
        }
    }

    /// The placeholder for the value at this position, from 1.
    pub(crate) fn parameter(self, position: usize) -> String {
        if self == Self::Postgres { format!("${position}") } else { "?".to_owned() }
    }

    /// The database's time in Unix milliseconds.
    pub(crate) fn now_ms(self) -> &'static str {
        match self {
            Self::Postgres => "(date_part('epoch', statement_timestamp()) * 1000)::bigint",
            Self::MySql => "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)",
            Self::Sqlite => "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)",
        }
    }

    /// An INSERT that changes no row where one has the key already. `rest` starts with the table.
    pub(crate) fn insert_if_new(self, rest: &str) -> String {
        match self {
            Self::MySql => format!("INSERT IGNORE INTO {rest}"),
            Self::Postgres | Self::Sqlite => format!("INSERT INTO {rest} ON CONFLICT DO NOTHING"),
        }
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Postgres => "postgres",
            Self::MySql => "mysql",
            Self::Sqlite => "sqlite",
        })
    }
}

impl FromStr for Dialect {
    type Err = Error;

    /// Reads the usual names in any case, such as `PostgreSQL` and `mariadb`.
    fn from_str(name: &str) -> Result<Self> {
        match &*name.trim().to_ascii_lowercase() {
            "postgres" | "postgresql" | "pg" => Ok(Self::Postgres),
            "mysql" | "mariadb" => Ok(Self::MySql),
            "sqlite" | "sqlite3" => Ok(Self::Sqlite),
            _ => {
                Err(Error::invalid("the kinds of database are postgres, mysql, mariadb and sqlite"))
            }
        }
    }
}
