//! Values as SQL text. The statements have no parameters, since those need a second round trip that PgBouncer may send to
//! another server.

use std::fmt::Write;

use crate::Dialect;

/// From here on a range is shorter than a list, and quicker to find.
const SHORTEST_RANGE: usize = 8;

impl Dialect {
    /// Any text, in hexadecimal digits so that nothing in it can be taken for SQL.
    pub(super) fn text(self, text: impl AsRef<[u8]>) -> String {
        let digits = hex::encode(text);
        match self {
            Self::Postgres => format!("convert_from(decode('{digits}', 'hex'), 'UTF8')"),
            Self::MySql => format!("_utf8mb4 x'{digits}'"),
            Self::Sqlite => format!("CAST(x'{digits}' AS TEXT)"),
        }
    }

    /// The outbox, for a statement that names its rows. MySQL would scan a small table, and so wait for the rows of
    /// transactions that are still open.
    pub(super) fn outbox_by_id(self) -> &'static str {
        if self == Self::MySql {
            "rillwork_outbox FORCE INDEX (PRIMARY)"
        } else {
            "rillwork_outbox"
        }
    }

    /// The start of a DELETE from that.
    pub(super) fn delete_by_id(self) -> String {
        let target = if self == Self::MySql { "rillwork_outbox " } else { "" };
        format!("DELETE {target}FROM {}", self.outbox_by_id())
    }

    /// A condition that holds for exactly these ids.
    pub(super) fn among(self, ids: &[i64]) -> String {
        let mut sorted = ids.to_vec();
        sorted.sort_unstable();
        let (mut conditions, mut list) = (Vec::new(), String::new());
        for run in sorted.chunk_by(|a, b| a.checked_add(1) == Some(*b)) {
            match run {
                // MySQL also locks the row after a range.
                [first, .., last] if run.len() >= SHORTEST_RANGE && self != Self::MySql => {
                    conditions.push(format!("id BETWEEN {first} AND {last}"));
                }
                _ => run.iter().for_each(|id| _ = write!(list, ",{id}")),
            }
        }
        conditions.extend(list.strip_prefix(',').map(|list| format!("id IN ({list})")));
        if conditions.is_empty() {
            "FALSE".to_owned()
        } else {
            format!("({})", conditions.join(" OR "))
        }
    }

    /// `created_at`, or an expression of its type, in Unix seconds.
    pub(super) fn seconds(self, time: &str) -> String {
        match self {
            Self::Postgres => format!("date_part('epoch', {time})"),
            Self::MySql => format!("TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {time}) / 1000000"),
            // What is neither a number nor a time stays as it is, and is refused with its row.
            Self::Sqlite => format!(
                "CASE WHEN typeof({time}) = 'text' THEN coalesce((julianday({time}) - 2440587.5) * 86400, {time}) \
                 ELSE {time} END"
            ),
        }
    }

    pub(super) fn bytes_in(self, column: &str) -> String {
        match self {
            Self::Postgres | Self::MySql => format!("coalesce(octet_length({column}), 0)"),
            Self::Sqlite => format!("coalesce(length(CAST({column} AS BLOB)), 0)"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_runs_of_ids_become_ranges() {
        let ids: Vec<_> = (1..=8).chain([10, 11]).chain(i64::MAX - 7..=i64::MAX).rev().collect();
        let ranges = format!("id BETWEEN 1 AND 8 OR id BETWEEN {} AND {}", i64::MAX - 7, i64::MAX);
        assert_eq!(Dialect::Postgres.among(&ids), format!("({ranges} OR id IN (10,11))"));
        assert_eq!(Dialect::MySql.among(&ids[8..]), "(id IN (1,2,3,4,5,6,7,8,10,11))");
        assert_eq!(Dialect::Sqlite.among(&[]), "FALSE");
    }
}
