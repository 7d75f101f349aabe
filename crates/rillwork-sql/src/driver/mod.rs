//! All that names sqlx.

mod database;
mod failure;
mod row;
mod transaction;
mod url;

pub use self::{database::Database, transaction::Transaction};
pub(crate) use self::{row::Row, transaction::Value};
