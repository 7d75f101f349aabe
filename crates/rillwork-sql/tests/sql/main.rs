//! The outbox and the inbox, against real servers.

#![cfg(test)]
#![cfg(unix)]

/// Makes a test for each database of each of these functions, which take a [`Dialect`](rillwork_sql::Dialect).
macro_rules! on_each_database {
    ($($test:ident),* $(,)?) => {
        on_each_database!(@ postgres, Postgres, $($test)*);
        on_each_database!(@ mysql, MySql, $($test)*);
        on_each_database!(@ sqlite, Sqlite, $($test)*);
    };
    (@ $module:ident, $dialect:ident, $($test:ident)*) => {
        mod $module {
            $(
                #[tokio::test(flavor = "multi_thread")]
                async fn $test() {
                    Box::pin(super::$test(rillwork_sql::Dialect::$dialect)).await;
                }
            )*
        }
    };
}

mod deployment;
mod faults;
mod holding_back;
mod inbox;
mod operating;
mod plain_rows;
mod staging;
mod storm;
mod support;
